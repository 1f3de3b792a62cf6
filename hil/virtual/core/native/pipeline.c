/* When each instruction is decoded, starts to execute and ends. See docs/cycle-model.md.
 *
 * An instruction enters the decoder once it has been fetched and the one before it has started. It starts a
 * cycle later, or when the one before it has ended. `shared.cycles` is the end of the latest instruction. */
#include "core.h"

enum { FP_DIVIDE_CYCLES = 14 };

/* An IT that is in the queue when a simple 16-bit instruction is decoded goes through with it. */
static bool fold(core_t *core, const instruction_t *instruction, uint64_t fetched_at)
{
    const pipeline_t *pipeline = &core->pipeline;
    if (!(pipeline->previous.flags & FOLDS_IT) || fetched_at >= pipeline->started_at) {
        return false;
    }
    core->shared.folded++;
    fetch_make_room(core, instruction, later(fetched_at, pipeline->decoded_at) + 1);
    return true;
}

static uint64_t wait_for_fpu(core_t *core, const instruction_t *instruction, uint64_t start)
{
    pipeline_t *pipeline = &core->pipeline;
    const previous_t *previous = &pipeline->previous;
    bool needs_result = previous->kind == FP_ARITHMETIC && (previous->fp_results & instruction->fp_operands);
    start = later(later(start, core->shared.cycles + needs_result), pipeline->fpu_free_at);
    if (instruction->kind == FP_DIVIDE) {
        pipeline->fpu_free_at = start + FP_DIVIDE_CYCLES;
    }
    return start;
}

/* True if the decoder asked for the branch's target. It does so before the condition is known. */
static bool forward_branch(core_t *core, const instruction_t *branch, uint64_t decoded_at, uint64_t start)
{
    bool returns = branch->base == LR;
    if (returns && (core->pipeline.previous.results >> LR & 1)) {
        return false;
    }
    fetch_until(core, decoded_at);
    if (core->fetch.free_at >= start) {
        return false;
    }
    fetch_target(core, returns ? read_register(core, LR) : branch->address + 4 + branch->offset, decoded_at);
    return true;
}

/* True if an instruction that moves no data can start in the last cycle of the one before it. */
static bool overlaps(const previous_t *previous, const instruction_t *instruction)
{
    if (instruction->kind == NOP) {
        return previous->flags & ENDS_WAITING;
    }
    /* MLA multiplies before it needs its addend, the high word of a long product. */
    return previous->kind == LONG_MULTIPLY && instruction->kind == ALU &&
           (previous->late_results >> instruction->base & 1);
}

static uint32_t own_cycles(const core_t *core, const instruction_t *instruction)
{
    if (instruction->kind != DIVIDE && instruction->kind != LONG_MULTIPLY) {
        return instruction->cycles;
    }
    uint32_t a = read_register(core, instruction->base), b = read_register(core, instruction->index);
    return instruction->kind == DIVIDE ? divide_cycles(a, b, instruction->flags & SIGNED)
                                       : long_multiply_cycles(a, b, instruction->flags);
}

/* When the queue has room for another word. An instruction at 2 mod 4 frees its first word as it is decoded,
 * unless it has to wait there or follows a transfer; it then holds the word until it moves on. That is why
 * the third of a run of such instructions can stall. */
static uint64_t room_at(const core_t *core, const instruction_t *instruction, uint64_t decoded_at,
                        uint64_t start)
{
    if ((instruction->address & 2) == 0) {
        return decoded_at + 1;
    }
    uint64_t moves_on_at = earlier(start, later(core->shared.cycles, decoded_at + 1));
    bool is_held = moves_on_at > decoded_at + 1 || (core->pipeline.previous.flags & (READS | WRITES));
    return is_held ? moves_on_at : decoded_at;
}

INLINE static inline void pass_decoder(core_t *core, const instruction_t *instruction, uint64_t decoded_at,
                                       uint64_t start)
{
    fetch_make_room(core, instruction, room_at(core, instruction, decoded_at, start));
    core->pipeline.decoded_at = decoded_at;
    core->pipeline.started_at = start;
    core->pipeline.forwarded = false;
}

/* Any instruction that is not simple. `transfers` is apart so that the compiler can specialize on it. */
INLINE static inline void advance(core_t *core, const instruction_t *instruction, bool transfers,
                                  uint32_t data_address)
{
    pipeline_t *pipeline = &core->pipeline;
    uint64_t fetched_at = fetch_instruction(core, instruction);
    if (!transfers && instruction->kind == IF_THEN && fold(core, instruction, fetched_at)) {
        return;
    }
    uint64_t decoded_at = later(fetched_at, pipeline->started_at), now = core->shared.cycles;
    uint64_t start = later(decoded_at + 1, transfers ? transfer_start(core, instruction, data_address)
                                                     : now - overlaps(&pipeline->previous, instruction));
    if (instruction->flags & USES_FPU) {
        start = wait_for_fpu(core, instruction, start);
    }
    pass_decoder(core, instruction, decoded_at, start);
    if (transfers) {
        core->shared.cycles = transfer_end(core, instruction, data_address, start);
        core->shared.memory_cycles += core->shared.cycles - later(now, decoded_at + 1) - 1;
        return;
    }
    if (instruction->flags & FORWARDS) {
        pipeline->forwarded = forward_branch(core, instruction, decoded_at, start);
    }
    core->shared.cycles = start + own_cycles(core, instruction);
}

INLINE static inline void retire(core_t *core, const instruction_t *instruction, uint32_t data_address)
{
    core->shared.instructions++;
    core->pipeline.next_pc = instruction->address + instruction->size;
    core->pipeline.previous = (previous_t){
        .kind = instruction->kind,
        .flags = instruction->flags,
        .results = instruction->results,
        .late_results = instruction->late_results,
        .fp_results = instruction->fp_results,
        .data_address = data_address,
    };
}

/* This and the next leave IT blocks to pipeline_execute. */
INLINE void pipeline_execute_simple(core_t *core, const instruction_t *instruction)
{
    if (core->shared.counts_instructions) {
        core->shared.cycles++;
    } else {
        uint64_t decoded_at = later(fetch_instruction(core, instruction), core->pipeline.started_at);
        uint64_t start = later(decoded_at + 1, core->shared.cycles);
        pass_decoder(core, instruction, decoded_at, start);
        core->shared.cycles = start + 1;
    }
    retire(core, instruction, 0);
}

INLINE void pipeline_execute_transfer(core_t *core, const instruction_t *instruction, uint32_t address)
{
    if (core->shared.counts_instructions) {
        core->shared.cycles++;
    } else {
        advance(core, instruction, true, address);
    }
    retire(core, instruction, address);
}

NOINLINE void pipeline_execute(core_t *core, const instruction_t *instruction, uint32_t data_address)
{
    pipeline_t *pipeline = &core->pipeline;
    if ((instruction->flags & IS_SIMPLE) || core->shared.counts_instructions) {
        pipeline_execute_simple(core, instruction);
    } else if (instruction->flags & (READS | WRITES)) {
        pipeline_execute_transfer(core, instruction, data_address);
    } else {
        advance(core, instruction, false, 0);
        retire(core, instruction, 0);
    }
    if (instruction->kind == IF_THEN) {
        pipeline->conditional_left = instruction->span;
    } else if (pipeline->conditional_left) {
        pipeline->conditional_left--;
        pipeline->previous.flags &= ~(uint32_t)FOLDS_IT;
    }
}

/* An instruction of an IT block whose condition failed runs as a NOP, but the decoder still forwards it. */
NOINLINE void pipeline_skip(core_t *core, const instruction_t *instruction)
{
    instruction_t nop = {
        .address = instruction->address,
        .size = instruction->size,
        .kind = NOP,
        .flags = instruction->flags & FORWARDS,
        .cycles = 1,
        .base = instruction->base,
        .offset = instruction->offset,
    };
    pipeline_execute(core, &nop, 0);
}

static void follow_target(core_t *core, uint32_t target)
{
    pipeline_t *pipeline = &core->pipeline;
    fetch_follow_target(core, target);
    pipeline->started_at = core->shared.cycles;
    pipeline->next_pc = target;
    pipeline->conditional_left = 0;
    pipeline->previous = (previous_t){.kind = OTHER};
}

/* A branch that was not forwarded knows its target in its last cycle, or after it if it loads the target. */
NOINLINE void pipeline_jump(core_t *core, uint32_t target)
{
    pipeline_t *pipeline = &core->pipeline;
    if (!pipeline->forwarded) {
        fetch_until(core, pipeline->started_at);
        fetch_target(core, target, core->shared.cycles - !(pipeline->previous.flags & READS));
    }
    follow_target(core, target);
}

/* For a reset, an exception or a debugger that moves the PC. From flash, it costs one cycle. */
EXPORT void redirect(core_t *core, uint32_t target)
{
    core->fetch.next_word = target;
    core->fetch.free_at = later(core->shared.cycles, 2) - 2;
    fetch_target(core, target, core->fetch.free_at);
    follow_target(core, target);
}

/* Moves the clock on and leaves everything in flight where it is. */
EXPORT void pass_time(core_t *core, uint64_t cycles)
{
    core->shared.cycles += cycles;
    core->pipeline.decoded_at += cycles;
    core->pipeline.started_at += cycles;
    core->pipeline.fpu_free_at += cycles;
    core->fetch.free_at += cycles;
    core->fetch.target_ready_at += cycles;
    for (uint32_t slot = 0; slot < QUEUE_SLOTS; slot++) {
        core->fetch.room_at[slot] += cycles;
        core->fetch.ready_at[slot] += cycles;
    }
    core->system_bus.free_at += cycles;
    core->flash.free_at += cycles;
    core->flash.prefetched_at += cycles;
    core->loop.visited_at += cycles;
}
