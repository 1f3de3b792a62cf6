/* What an instruction costs, given its operands and the one before it. See docs/cycle-model.md. */
#include "core.h"

enum { FP_DIVIDE_CYCLES = 14 };

static int top_bit(uint32_t value)
{
    return 31 - __builtin_clz(value);
}

static uint32_t magnitude(uint32_t value)
{
    return (int32_t)value < 0 ? -value : value;
}

/* Four bits of the quotient a cycle. */
static uint32_t divide_cycles(uint32_t dividend, uint32_t divisor, bool is_signed)
{
    if (dividend == 0 || divisor == 0) {
        return 2;
    }
    int distance = 0;
    if (is_signed) {
        bool negative_divisor = (int32_t)divisor < 0;
        dividend = magnitude(dividend);
        divisor = magnitude(divisor);
        /* The ones' complement of a negative power of two is a bit shorter than its magnitude. */
        distance = negative_divisor ? ((divisor & (divisor - 1)) == 0) - (dividend == 0x80000000u) : 0;
    }
    distance += top_bit(dividend) - top_bit(divisor);
    return distance < 0 ? 3 : 5 + (uint32_t)distance / 4;
}

enum halves { ZERO, LOW, HIGH, FULL };

static enum halves halves_of(uint32_t value)
{
    return (value & 0xFFFF ? LOW : ZERO) | (value >> 16 ? HIGH : ZERO);
}

/* The Cortex-M3 multiplies 16-bit halves and leaves out those that are zero. */
static uint32_t long_multiply_cycles(uint32_t a, uint32_t b, uint32_t flags)
{
    static const uint8_t multiply[4][4] = {{3, 3, 3, 3}, {3, 3, 4, 4}, {3, 4, 3, 4}, {3, 4, 4, 5}};
    static const uint8_t accumulate[4][4] = {{3, 3, 3, 3}, {3, 3, 5, 5}, {3, 5, 5, 6}, {3, 5, 6, 7}};
    enum halves of_a = halves_of(a), of_b = halves_of(b);
    bool corrects_sign = of_a == LOW ? (int32_t)b < 0 : of_a != ZERO && of_b == HIGH && (int32_t)(a | b) < 0;
    return (flags & ACCUMULATES ? accumulate : multiply)[of_a][of_b] + ((flags & SIGNED) && corrects_sign);
}

static uint32_t unaligned_cycles(uint32_t address, uint32_t span)
{
    uint32_t past = address & (span - 1);
    return past == 0 ? 0 : span == 4 && (past & 1) ? 2 : 1;
}

static uint32_t transfer_cycles(core_t *core, const instruction_t *instruction, uint32_t address)
{
    const pipeline_t *pipeline = &core->pipeline;
    uint32_t cycles = instruction->cycles;
    bool waits_for_address =
        pipeline->previous.results & (1u << instruction->base | 1u << instruction->index);
    if (waits_for_address && pipeline->previous.kind == ALU) {
        cycles++;
    }
    if (instruction->kind != BLOCK_TRANSFER) {
        /* Code on the system bus is fetched between the two transfers. */
        bool overlaps = pipeline->previous.kind == LOAD && instruction->address < SYSTEM_BUS;
        cycles -= overlaps && !waits_for_address;
        cycles += unaligned_cycles(address, instruction->span);
        cycles += instruction->base == PC && core->fetch.starved;
    }
    if (core->shared.wait_states && (instruction->flags & READS) && in_flash(address)) {
        cycles += flash_data_wait(core, address, instruction->span);
    }
    if (cycles == 0) {
        fetch_catch_up(core);
    }
    core->shared.memory_cycles += (uint64_t)cycles - 1;
    return cycles;
}

static void wait_for_fpu(core_t *core, const instruction_t *instruction)
{
    pipeline_t *pipeline = &core->pipeline;
    core->shared.cycles += pipeline->previous.kind == FP_ARITHMETIC &&
                           (pipeline->previous.fp_results & instruction->fp_operands);
    core->shared.cycles = later(core->shared.cycles, pipeline->fpu_free_at);
    if (instruction->kind == FP_DIVIDE) {
        pipeline->fpu_free_at = core->shared.cycles + FP_DIVIDE_CYCLES;
    }
}

/* 32-bit instructions that each straddle two words drain the fetch queue by the third. */
static uint32_t misalignment_cycles(pipeline_t *pipeline, const instruction_t *instruction)
{
    enum { WEIGHT = 4, STORE_WEIGHT = 3, STALL_AT = 3 * WEIGHT };
    if (instruction->size == 2 || (instruction->address & 2) == 0) {
        pipeline->misaligned_run = 0;
    } else if (pipeline->misaligned_run < STALL_AT) {
        pipeline->misaligned_run += instruction->kind == STORE ? STORE_WEIGHT : WEIGHT;
        return pipeline->misaligned_run >= STALL_AT;
    }
    return 0;
}

static uint32_t own_cycles(core_t *core, const instruction_t *instruction, uint32_t data_address)
{
    switch (instruction->kind) {
    case LOAD:
    case STORE:
    case BLOCK_TRANSFER:
        return transfer_cycles(core, instruction, data_address);
    case DIVIDE:
        return divide_cycles(read_register(core, instruction->base), read_register(core, instruction->index),
                             instruction->flags & SIGNED);
    case LONG_MULTIPLY:
        return long_multiply_cycles(read_register(core, instruction->base),
                                    read_register(core, instruction->index), instruction->flags);
    case IF_THEN: {
        bool folds = core->pipeline.previous.size == 2;
        core->shared.folded += folds;
        return !folds;
    }
    default:
        return instruction->cycles;
    }
}

static void retire(core_t *core, const instruction_t *instruction)
{
    pipeline_t *pipeline = &core->pipeline;
    core->shared.instructions++;
    pipeline->next_pc = instruction->address + instruction->size;
    pipeline->conditional_left -= pipeline->conditional_left > 0;
    pipeline->previous.size = instruction->size;
}

void pipeline_execute(core_t *core, const instruction_t *instruction, uint32_t data_address)
{
    pipeline_t *pipeline = &core->pipeline;
    if (core->shared.counts_instructions) {
        core->shared.cycles++;
    } else {
        fetch_instruction(core, instruction);
        if (instruction->flags & USES_FPU) {
            wait_for_fpu(core, instruction);
        }
        core->shared.cycles += misalignment_cycles(pipeline, instruction);
        core->shared.cycles += own_cycles(core, instruction, data_address);
    }
    retire(core, instruction);
    if (instruction->kind == IF_THEN) {
        pipeline->conditional_left = instruction->span;
    }
    pipeline->previous.kind = instruction->kind;
    pipeline->previous.flags = instruction->flags;
    pipeline->previous.refill = instruction->refill;
    pipeline->previous.results = instruction->results;
    pipeline->previous.fp_results = instruction->fp_results;
}

/* An instruction of an IT block whose condition failed. */
void pipeline_skip(core_t *core, const instruction_t *instruction)
{
    if (!core->shared.counts_instructions) {
        fetch_instruction(core, instruction);
        core->shared.cycles += misalignment_cycles(&core->pipeline, instruction);
    }
    core->shared.cycles++;
    retire(core, instruction);
    core->pipeline.previous.kind = OTHER;
    core->pipeline.previous.flags = 0;
}

void pipeline_jump(core_t *core, uint32_t target)
{
    pipeline_t *pipeline = &core->pipeline;
    fetch_from_target(core, target, pipeline->previous.refill);
    pipeline->next_pc = target;
    pipeline->conditional_left = pipeline->misaligned_run = 0;
    pipeline->previous.kind = OTHER;
    pipeline->previous.size = pipeline->previous.flags = 0;
}

/* For a reset, an exception or a debugger that moves the PC. */
EXPORT void redirect(core_t *core, uint32_t target)
{
    core->pipeline.previous.refill = 1;
    pipeline_jump(core, target);
}

/* Moves the clock on and leaves everything in flight where it is. */
EXPORT void pass_time(core_t *core, uint64_t cycles)
{
    core->shared.cycles += cycles;
    core->pipeline.fpu_free_at += cycles;
    core->fetch.arrived += cycles;
    core->fetch.prefetched_at += cycles;
    for (uint32_t slot = 0; slot < QUEUE_WORDS; slot++) {
        core->fetch.taken[slot] += cycles;
    }
    core->loop.visited_at += cycles;
}
