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

static const instruction_t *instruction_at(core_t *core, uint32_t address)
{
    instruction_t *slot = &core->decoded[address / 2 % DECODED_SLOTS];
    if (slot->address != address || !slot->code || slot->code[0] != slot->first ||
        (slot->size == 4 && slot->code[1] != slot->second)) {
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

static uint32_t data_address_of(const core_t *core, const instruction_t *instruction)
{
    uint32_t address = instruction->offset;
    address +=
        instruction->base == PC ? (instruction->address + 4) & ~3u : read_register(core, instruction->base);
    if (instruction->index != NO_REGISTER) {
        address += read_register(core, instruction->index) << instruction->shift;
    }
    return address;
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
    uint32_t alignment = instruction->span < 4 ? instruction->span : 4;
    if ((data_address & (alignment - 1)) && ((instruction->flags & ALIGNED) || shared->trap_unaligned)) {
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

EXPORT void on_instruction(void *unicorn, uint64_t address, uint32_t size, core_t *core)
{
    (void)size;
    uint32_t pc = (uint32_t)address;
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
}

/* Python marks a register as steady when reading it again would change nothing and give the same. */
EXPORT uint64_t on_read(void *unicorn, uint64_t offset, unsigned size, const window_t *window)
{
    (void)unicorn;
    core_t *core = window->core;
    shared_t *shared = &core->shared;
    uint64_t address = window->base + offset;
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
    }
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
