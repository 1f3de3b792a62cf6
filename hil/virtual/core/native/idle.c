/* Finds loops that only wait, so that their turns need not be run.
 *
 * One instruction is the anchor. If two turns in a row reach it with the same registers, after the same
 * accesses and the same time, then every turn will, until a peripheral or the debugger changes something.
 * Whole turns are skipped, so the cycle count is what running them would have given.
 *
 * A wait for a peripheral may also count its turns in one register, to give up in the end. The count is
 * moved on with the clock, and never past a value that could be its limit. */
#include "core.h"

enum { MOST_VISITS = 6 }; /* comparing registers is slow, so a busy loop is soon let go */

static void drop_anchor(loop_t *loop)
{
    loop->anchor = NOWHERE;
    loop->anchored_on_read = false;
}

EXPORT void forget_loop(core_t *core)
{
    drop_anchor(&core->loop);
    core->shared.steady_address = NEVER;
    core->shared.steady_until = NEVER;
}

void watch_loop(core_t *core, uint32_t pc, bool on_read)
{
    loop_t *loop = &core->loop;
    /* A loop may read in several places, so the first keeps the anchor until another reads twice running. */
    bool takes_over = pc == loop->last_reader && pc != loop->anchor;
    loop->last_reader = pc;
    if (!(on_read && loop->anchored_on_read) || takes_over) {
        loop->anchor = pc;
        loop->anchored_on_read = on_read;
        loop->visits = 0;
    }
}

static void mix(loop_t *loop, uint32_t value)
{
    loop->accesses = (loop->accesses ^ value) * 0x9E3779B97F4A7C15u + 1;
}

NOINLINE void note_effects(core_t *core, const instruction_t *instruction, uint32_t data_address)
{
    loop_t *loop = &core->loop;
    if (instruction->flags & USES_FPU) {
        drop_anchor(loop); /* its registers are not compared */
    }
    if (instruction->kind == COMPARE && instruction->offset != 0) {
        loop->compared_with = instruction->offset;
    }
    mix(loop, data_address);
    for (uint32_t left = instruction->stored; left; left &= left - 1) {
        mix(loop, read_register(core, (uint32_t)__builtin_ctz(left)));
    }
}

static bool turn_repeated(core_t *core)
{
    loop_t *loop = &core->loop;
    uint32_t moved = 0, counter = NO_REGISTER, step = 0;
    for (uint32_t number = 0; number < PC; number++) {
        uint32_t value = read_register(core, number);
        if (value != loop->registers[number]) {
            moved++;
            counter = number;
            step = value - loop->registers[number];
            loop->registers[number] = value;
        }
    }
    uint64_t period = core->shared.cycles - loop->visited_at;
    bool counts = moved == 1 && loop->anchored_on_read && (step == 1 || step == UINT32_MAX) &&
                  counter == loop->counter && step == loop->step;
    bool same = loop->visits >= 2 && period == loop->period && loop->accesses == loop->previous_accesses;
    loop->counter = counter;
    loop->step = step;
    loop->period = period;
    loop->visited_at = core->shared.cycles;
    loop->previous_accesses = loop->accesses;
    loop->accesses = 0;
    return same && (moved == 0 || counts);
}

static uint64_t turns_short_of(const loop_t *loop, uint32_t limit, uint64_t turns)
{
    uint32_t distance = (limit - loop->registers[loop->counter]) * loop->step;
    return distance == 0 ? 0 : earlier(turns, distance - 1);
}

/* Moves the counter on by as many of the turns as are safe, and says how many that was. */
static uint64_t count_turns(core_t *core, uint64_t turns)
{
    loop_t *loop = &core->loop;
    turns = turns_short_of(loop, loop->compared_with, turns_short_of(loop, 0, turns));
    for (uint32_t number = 0; number < PC; number++) {
        turns = number == loop->counter ? turns : turns_short_of(loop, loop->registers[number], turns);
    }
    uint32_t *count = &loop->registers[loop->counter];
    *count += (uint32_t)turns * loop->step;
    core->shared.write_register(core->shared.unicorn, (int)core->shared.register_ids[loop->counter], count);
    return turns;
}

/* Called at the anchor. True if nothing in the chip is going to end the wait, so its thread may sleep. */
NOINLINE bool skip_idle_turns(core_t *core)
{
    shared_t *shared = &core->shared;
    loop_t *loop = &core->loop;
    if (shared->cycles >= shared->steady_until) {
        forget_loop(core);
        return false;
    }
    if (!turn_repeated(core)) {
        if (++loop->visits > MOST_VISITS) {
            drop_anchor(loop);
        }
        return false;
    }
    if (shared->steady_until == NEVER) {
        drop_anchor(loop);
        /* A time-out that only the host can forestall is run in full, to give the host its time. */
        shared->idle_period = loop->counter == NO_REGISTER ? loop->period : 0;
        return shared->idle_period != 0;
    }
    uint64_t turns = (earlier(shared->steady_until, shared->stop_at) - shared->cycles) / loop->period;
    pass_time(core, (loop->counter == NO_REGISTER ? turns : count_turns(core, turns)) * loop->period);
    return false;
}
