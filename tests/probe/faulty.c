/* A user's firmware that goes wrong in the way that `choice` asks for. Tests find lines by comment. */
typedef __UINT32_TYPE__ uint32_t; /* it is built with no C library */

#define NOINLINE  __attribute__((noinline))
#define NO_MEMORY ((volatile uint32_t *)0x30000000)

extern uint32_t __StackTop[];
volatile uint32_t choice, sink; /* there is no start-up code to clear them */
volatile uint32_t answer = 0x11223344;
void (*volatile callback)(void);

NOINLINE void touch(void)
{
    sink++;
}

NOINLINE void wild_read(void)
{
    touch();
    sink = *NO_MEMORY; /* wild read */
    touch();
}

NOINLINE void undefined(void)
{
    __asm__ volatile("udf #1"); /* undefined */
}

NOINLINE void null_call(void)
{
    callback(); /* null call */
    sink++;
}

NOINLINE void recurse(uint32_t depth)
{
    volatile uint32_t frame[8];
    frame[0] = depth;
    if (depth != 0xFFFFFFFF) {
        recurse(depth + 1); /* recursion */
    }
    sink = frame[0];
}

NOINLINE void spin(void)
{
    touch();
    __asm__ volatile("b ."); /* spin */
    touch();
}

NOINLINE void wild_stack(void)
{
    __asm__ volatile("mov sp, %0; push {r0}" : : "r"(0x30000100));
}

NOINLINE void wild_read_on_psp(void)
{
    __asm__ volatile("msr psp, %0; msr control, %1; isb" : : "r"(0x20003000), "r"(2));
    wild_read();
    sink++;
}

NOINLINE void log_fault(void)
{
    if (sink == 0xBAD) {
        __asm__ volatile("udf #2");
    }
    __asm__ volatile("b .");
}

/* It pushes and calls, so the stacked registers are no longer at SP. */
void HardFault_Handler(void)
{
    volatile uint32_t scratch[5];
    scratch[0] = 1;
    log_fault();
    sink = scratch[0];
}

int main(void)
{
    callback = 0;
    sink = 0;
    if (choice == 0) {
        wild_read(); /* calls wild_read */
    } else if (choice == 1) {
        undefined(); /* calls undefined */
    } else if (choice == 2) {
        null_call();
    } else if (choice == 3) {
        recurse(0);
    } else if (choice == 4) {
        spin(); /* calls spin */
    } else if (choice == 5) {
        wild_stack();
    } else if (choice == 6) {
        wild_read_on_psp();
    } else {
        sink = 0xBAD;
        undefined();
    }
    for (;;) {
        sink = choice;
    }
}

__attribute__((section(".vectors"), used)) static const uint32_t vectors[] = {
    (uint32_t)__StackTop, (uint32_t)main, (uint32_t)HardFault_Handler, (uint32_t)HardFault_Handler};
