/* The host code that runs before every emulated instruction. It is C because a Python hook manages
 * about one million instructions a second. shared.py mirrors instruction_t and shared_t. */
#ifndef HIL_VIRTUAL_CORE_H
#define HIL_VIRTUAL_CORE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

/* The files are compiled as one unit. These keep the path that every instruction takes short. */
#define INLINE   __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

#define NEVER       UINT64_MAX
#define NOWHERE     1u /* no instruction has an odd address */
#define SYSTEM_BUS  0x20000000u
#define PRIVATE_BUS 0xE0000000u

enum { LR = 14, PC = 15, NO_REGISTER = 16, BREAKPOINTS = 6, DECODED_SLOTS = 1 << 15 };
enum { QUEUE_WORDS = 3, QUEUE_SLOTS = 4 };
enum { MOST_CACHE_LINES = 128, FLASH_LINES = 1 << 18 };

typedef enum {
    OTHER,
    ALU,
    COMPARE, /* with the constant in `offset` */
    LOAD,
    STORE,
    BLOCK_TRANSFER,
    IF_THEN,
    DIVIDE,
    LONG_MULTIPLY,
    FP_ARITHMETIC,
    FP_DIVIDE,
    SET_MASK,
    HINT,
    UNDEFINED,
    COPROCESSOR,
    NOP,
} kind_t;

enum {
    JUMPS = 1 << 0,
    READS = 1 << 1,
    WRITES = 1 << 2,
    ALIGNED = 1 << 3,
    SIGNED = 1 << 4,
    ACCUMULATES = 1 << 5,
    USES_FPU = 1 << 6,
    FORWARDS = 1 << 7,      /* the decoder knows the target: `offset` from PC, or LR if that is `base` */
    FOLDS_IT = 1 << 8,      /* an IT after it can be decoded in the same cycle */
    FOLLOWS_LOAD = 1 << 9,  /* it can start while a load before it waits for its data */
    ENDS_WAITING = 1 << 10, /* its last cycle only waits for the bus */
    IS_SIMPLE = 1 << 11,    /* one cycle in the ALU, with no rule of its own and no way to fault */
    IS_SPECIAL = 1 << 12,   /* it needs a check of its own, or changes how the next one is reached */
};

typedef enum {
    TRAP_UNDEFINED,
    TRAP_NO_COPROCESSOR,
    TRAP_UNALIGNED,
    TRAP_DIVIDE_BY_ZERO,
    TRAP_FLASH_UNREADABLE,
} trap_t;

typedef struct {
    const uint16_t *code; /* in host memory, to notice when the instruction is overwritten */
    uint32_t address, first, second;
    uint32_t size, kind, flags, cycles;
    uint32_t results, stored; /* masks of core registers */
    uint32_t late_results;    /* those that come too late for the address of the next instruction */
    uint32_t base, index, shift, offset, span; /* address = base + (index << shift) + offset */
    uint32_t fp_operands, fp_results;          /* masks of single-precision registers */
} instruction_t;

/* What Python reads and writes. Times are in core cycles since power-on. */
typedef struct {
    uint64_t cycles, instructions, memory_cycles, folded;
    uint64_t stop_at, instruction_limit;
    uint64_t checks_due_at;     /* in instructions: until then, only time can be a reason to stop */
    volatile uint64_t yield_at; /* the one field that another thread writes */
    uint64_t pc;                /* of the instruction under way */
    uint64_t at_breakpoint, idle_period;
    uint64_t steady_address, steady_value, steady_until;
    uint64_t repeatable_write; /* an address where the same store again changes nothing that a wait sees */
    uint64_t ignored_value;    /* what a store to that address can write with no effect at all */
    uint64_t breakpoint_count, breakpoints[2 * BREAKPOINTS]; /* each can match both halves of a word */
    uint64_t fpu_enabled, fpu_used, trap_unaligned, trap_divide, interrupt_waiting;
    uint64_t flash_unreadable, wait_states, line_shift, prefetch;
    uint64_t code_cache, data_cache; /* in lines; 0 while the cache is off */
    uint64_t counts_instructions;    /* for a core with no timing model: one cycle per instruction */
    uint64_t profile_edge_count, profiled_until; /* no edges: no profile */
    uint64_t *profile_edges, *profile_cycles;
    uint64_t register_ids[PC];
    void *unicorn;
    int (*read_register)(void *unicorn, int id, void *value);
    int (*write_register)(void *unicorn, int id, const void *value);
    int (*stop)(void *unicorn);
    void (*decode)(uint32_t address, instruction_t *into);
    void (*trap)(uint32_t trap);
    uint32_t (*read_bus)(uint32_t address, uint32_t size);
    void (*write_bus)(uint32_t address, uint32_t size, uint32_t value);
} shared_t;

typedef struct {
    uint32_t lines[MOST_CACHE_LINES];
    uint64_t used_at[MOST_CACHE_LINES], uses;
    uint8_t last_place[FLASH_LINES]; /* where each line was put, so that a hit needs no search */
} cache_t;

typedef struct {
    uint32_t line, prefetched_line;
    uint64_t prefetched_at;
    uint64_t free_at; /* the end of the latest data read from the array */
    cache_t code, data;
} flash_t;

/* Followed only while code runs from it: otherwise nothing competes with data. */
typedef struct {
    uint64_t free_at;
    bool wrote;
} system_bus_t;

typedef struct {
    uint32_t next_word, end_word; /* the addresses that the queue has room for and has not asked for */
    uint64_t free_at;             /* when the bus takes the next request */
    uint64_t room_at[QUEUE_SLOTS], ready_at[QUEUE_SLOTS], target_ready_at;
} fetch_t;

typedef struct {
    uint32_t kind, flags, results, late_results, fp_results, data_address;
} previous_t;

typedef struct {
    uint32_t next_pc, conditional_left;
    previous_t previous;
    uint64_t decoded_at, started_at; /* of the previous instruction */
    bool forwarded;                  /* its target has been asked for */
    uint64_t fpu_free_at;
} pipeline_t;

typedef struct {
    uint32_t anchor, visits, last_reader, registers[PC];
    bool anchored_on_read;
    uint32_t counter, step; /* the one register that moved in the last turn, if any, and by how much */
    uint32_t compared_with; /* the last constant in a comparison */
    uint64_t accesses, previous_accesses, visited_at, period;
} loop_t;

typedef struct {
    shared_t shared;
    fetch_t fetch;
    pipeline_t pipeline;
    system_bus_t system_bus;
    loop_t loop;
    flash_t flash;
    instruction_t decoded[DECODED_SLOTS];
} core_t;

static inline uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline bool in_flash(uint32_t address)
{
    return address < 0x10000000u;
}

static inline uint32_t read_register(const core_t *core, uint32_t number)
{
    uint32_t value;
    core->shared.read_register(core->shared.unicorn, (int)core->shared.register_ids[number], &value);
    return value;
}

/* arithmetic.c */
uint32_t divide_cycles(uint32_t dividend, uint32_t divisor, bool is_signed);
uint32_t long_multiply_cycles(uint32_t a, uint32_t b, uint32_t flags);

/* flash.c */
uint64_t flash_fetch(core_t *core, uint32_t address, uint64_t asked);
uint64_t flash_read(core_t *core, uint32_t address, uint64_t asked);

/* fetch.c */
void fetch_until(core_t *core, uint64_t cycle);
uint64_t fetch_instruction(core_t *core, const instruction_t *instruction);
void fetch_make_room(core_t *core, const instruction_t *instruction, uint64_t cycle);
void fetch_target(core_t *core, uint32_t target, uint64_t cycle);
void fetch_follow_target(core_t *core, uint32_t target);

/* transfer.c */
uint64_t system_bus_transfer(core_t *core, uint64_t asked, bool writes);
uint64_t transfer_start(const core_t *core, const instruction_t *instruction, uint32_t address);
uint64_t transfer_end(core_t *core, const instruction_t *instruction, uint32_t address, uint64_t start);

/* pipeline.c */
void pipeline_execute_simple(core_t *core, const instruction_t *instruction);
void pipeline_execute_transfer(core_t *core, const instruction_t *instruction, uint32_t address);
void pipeline_execute(core_t *core, const instruction_t *instruction, uint32_t data_address);
void pipeline_skip(core_t *core, const instruction_t *instruction);
void pipeline_jump(core_t *core, uint32_t target);
EXPORT void pass_time(core_t *core, uint64_t cycles);

/* profile.c */
void profile_previous(core_t *core);

/* idle.c */
EXPORT void forget_loop(core_t *core);
void watch_loop(core_t *core, uint32_t pc, bool on_read);
void note_effects(core_t *core, const instruction_t *instruction, uint32_t data_address);
bool skip_idle_turns(core_t *core);

#endif
