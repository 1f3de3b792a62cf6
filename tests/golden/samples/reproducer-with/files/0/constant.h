#define CONSTANT 42
