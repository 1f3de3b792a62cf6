/* Unicorn's callbacks: the rules that it does not enforce, the reasons to stop, and the way to the bus. */
#include "core.h"

enum { NO_TRAP = -1, ANCHOR_EVERY = 4096 };

/* One stretch of the address space that is neither flash nor RAM. */
typedef struct {
    core_t *core;
    uint64_t base;
} window_t;

EXPORT uint64_t core_size(void)
{
    return sizeof(core_t);
}

static instruction_t *slot_for(core_t *core, uint32_t address)
{
    return &core->decoded[address / 2 % DECODED_SLOTS];
}

INLINE static inline bool is_decoded(const instruction_t *slot, uint32_t address)
{
    return slot->address == address && slot->code && slot->code[0] == slot->first &&
           (slot->size == 2 || slot->code[1] == slot->second);
}

static const instruction_t *instruction_at(core_t *core, uint32_t address)
{
    instruction_t *slot = slot_for(core, address);
    if (!is_decoded(slot, address)) {
        core->shared.decode(address, slot);
    }
    return slot;
}

/* Charges the way to pc. Doing so twice costs nothing, so a stop never changes a count. */
static void arrive(core_t *core, uint32_t pc)
{
    pipeline_t *pipeline = &core->pipeline;
    /* Unicorn calls no hook for an instruction whose condition fails. */
    while (pipeline->conditional_left && pipeline->next_pc != pc) {
        pipeline_skip(core, instruction_at(core, pipeline->next_pc));
    }
    if (pipeline->next_pc != pc || (pipeline->previous.flags & JUMPS)) {
        pipeline_jump(core, pc);
    }
}

INLINE static inline uint32_t data_address_of(const core_t *core, const instruction_t *instruction)
{
    uint32_t address = instruction->offset;
    address +=
        instruction->base == PC ? (instruction->address + 4) & ~3u : read_register(core, instruction->base);
    if (instruction->index != NO_REGISTER) {
        address += read_register(core, instruction->index) << instruction->shift;
    }
    return address;
}

static bool must_be_aligned(const shared_t *shared, const instruction_t *instruction)
{
    return (instruction->flags & ALIGNED) || shared->trap_unaligned;
}

static bool is_unaligned(const instruction_t *instruction, uint32_t data_address)
{
    return data_address & (instruction->span - 1) & 3;
}

static int trap_for(const core_t *core, const instruction_t *instruction, uint32_t data_address)
{
    const shared_t *shared = &core->shared;
    if (shared->flash_unreadable && in_flash(instruction->address)) {
        return TRAP_FLASH_UNREADABLE;
    }
    if (instruction->flags & IS_SIMPLE) {
        return NO_TRAP;
    }
    if (instruction->kind == COPROCESSOR || ((instruction->flags & USES_FPU) && !shared->fpu_enabled)) {
        return TRAP_NO_COPROCESSOR;
    }
    if (instruction->kind == UNDEFINED) {
        return TRAP_UNDEFINED;
    }
    if (must_be_aligned(shared, instruction) && is_unaligned(instruction, data_address)) {
        return TRAP_UNALIGNED;
    }
    if (instruction->kind == DIVIDE && shared->trap_divide && read_register(core, instruction->index) == 0) {
        return TRAP_DIVIDE_BY_ZERO;
    }
    return NO_TRAP;
}

static bool must_stop(core_t *core, uint32_t pc)
{
    shared_t *shared = &core->shared;
    bool due = shared->cycles >= shared->stop_at || shared->instructions >= shared->instruction_limit;
    /* Unicorn cannot stop inside an IT block; the reason still holds at its end. */
    bool can_stop = core->pipeline.conditional_left == 0;
    if (can_stop && (due || shared->cycles >= shared->yield_at)) {
        return true;
    }
    for (uint64_t unit = 0; unit < shared->breakpoint_count; unit++) {
        if (shared->breakpoints[unit] == pc) {
            shared->at_breakpoint = true;
            shared->stop_at = 0;
            return can_stop;
        }
    }
    return can_stop && pc == core->loop.anchor && skip_idle_turns(core);
}

static void execute(core_t *core, const instruction_t *instruction, uint32_t data_address)
{
    shared_t *shared = &core->shared;
    if (core->loop.anchor != NOWHERE) {
        note_effects(core, instruction, data_address);
    }
    if (shared->instructions % ANCHOR_EVERY == 0) {
        watch_loop(core, instruction->address, false);
    }
    if (instruction->flags & USES_FPU) {
        shared->fpu_used = true;
    }
    if (instruction->kind == HINT || (instruction->kind == SET_MASK && shared->interrupt_waiting)) {
        shared->stop_at = 0;
    }
    pipeline_execute(core, instruction, data_address);
}

/* The count of instructions at which the checks are next needed, if no special instruction comes first. */
static uint64_t next_checks(const core_t *core)
{
    const shared_t *shared = &core->shared;
    bool is_watched = shared->breakpoint_count || shared->profile_edge_count || core->loop.anchor != NOWHERE;
    bool may_jump = core->pipeline.conditional_left || (core->pipeline.previous.flags & JUMPS);
    if (is_watched || may_jump || shared->flash_unreadable) {
        return 0;
    }
    return earlier(shared->instruction_limit, ((shared->instructions - 1) | (ANCHOR_EVERY - 1)) + 1);
}

NOINLINE static void run_checked(core_t *core, uint32_t pc)
{
    void *unicorn = core->shared.unicorn;
    arrive(core, pc);
    if (must_stop(core, pc)) {
        core->shared.stop(unicorn);
        return;
    }
    if (core->shared.profile_edge_count) {
        profile_previous(core);
    }
    core->shared.pc = pc;
    const instruction_t *instruction = instruction_at(core, pc);
    uint32_t data_address = instruction->flags & (READS | WRITES) ? data_address_of(core, instruction) : 0;
    int trap = trap_for(core, instruction, data_address);
    if (trap != NO_TRAP) {
        core->shared.trap((uint32_t)trap);
        if (core->pipeline.conditional_left == 0) {
            core->shared.stop(unicorn);
            return;
        }
    }
    execute(core, instruction, data_address);
    core->shared.checks_due_at = next_checks(core);
}

NOINLINE static void run_transfer(core_t *core, const instruction_t *instruction)
{
    uint32_t address = data_address_of(core, instruction);
    if (is_unaligned(instruction, address) && must_be_aligned(&core->shared, instruction)) {
        run_checked(core, instruction->address);
    } else {
        core->shared.pc = instruction->address;
        pipeline_execute_transfer(core, instruction, address);
    }
}

NOINLINE static void run_simple(core_t *core, const instruction_t *instruction)
{
    core->shared.pc = instruction->address;
    pipeline_execute_simple(core, instruction);
}

/* Most instructions follow the one before with nothing to check. They take a short path to the same count. */
EXPORT void on_instruction(void *unicorn, uint64_t address, uint32_t size, core_t *core)
{
    (void)unicorn, (void)size;
    shared_t *shared = &core->shared;
    uint32_t pc = (uint32_t)address;
    const instruction_t *instruction = slot_for(core, pc);
    bool is_due = shared->instructions >= shared->checks_due_at || shared->cycles >= shared->stop_at ||
                  shared->cycles >= shared->yield_at;
    if (is_due || pc != core->pipeline.next_pc || !is_decoded(instruction, pc)) {
        run_checked(core, pc);
    } else if (instruction->flags & IS_SIMPLE) {
        run_simple(core, instruction);
    } else if (instruction->flags & IS_SPECIAL) {
        run_checked(core, pc);
    } else if (instruction->flags & (READS | WRITES)) {
        run_transfer(core, instruction);
    } else {
        shared->pc = pc;
        pipeline_execute(core, instruction, 0);
    }
}

/* Python marks a register as steady when reading it again would change nothing and give the same. */
EXPORT uint64_t on_read(void *unicorn, uint64_t offset, unsigned size, const window_t *window)
{
    (void)unicorn;
    core_t *core = window->core;
    shared_t *shared = &core->shared;
    uint64_t address = window->base + offset;
    shared->checks_due_at = 0;
    if (shared->cycles >= shared->steady_until) {
        forget_loop(core);
    }
    if (address != shared->steady_address) {
        shared->steady_address = NEVER;
        shared->steady_value = shared->read_bus((uint32_t)address, size);
    }
    if (address == shared->steady_address) {
        watch_loop(core, (uint32_t)shared->pc, true);
    } else {
        forget_loop(core);
    }
    return shared->steady_value;
}

EXPORT void on_write(void *unicorn, uint64_t offset, unsigned size, uint64_t value, const window_t *window)
{
    (void)unicorn;
    core_t *core = window->core;
    uint64_t address = window->base + offset;
    if (address == 0 || address != core->shared.repeatable_write) {
        forget_loop(core);
    } else if (value == core->shared.ignored_value) {
        return;
    }
    core->shared.checks_due_at = 0;
    core->shared.write_bus((uint32_t)address, size, (uint32_t)value);
}

/* Flash is mapped read-only: Unicorn drops the store, and the flash controller decides what it does. */
EXPORT bool on_flash_write(void *unicorn, int access, uint64_t address, int size, int64_t value,
                           const window_t *window)
{
    (void)access;
    on_write(unicorn, address - window->base, (unsigned)size, (uint64_t)value, window);
    return true;
}
