/* The prefetch unit: it keeps up to three words of code ahead of the decoder.
 *
 * A word whose address is on the bus in cycle t can be decoded in cycle t + 2. Words are worked out only
 * when something depends on them: when the decoder needs one, or when a data transfer or a branch competes
 * for the bus. */
#include "core.h"

static uint32_t slot_of(uint32_t word)
{
    return word / 4 % QUEUE_SLOTS;
}

/* Returns the cycle in which the word can be decoded. */
INLINE static inline uint64_t fetch_word(core_t *core, uint32_t word, uint64_t asked)
{
    fetch_t *fetch = &core->fetch;
    if (in_flash(word)) {
        fetch->free_at = flash_fetch(core, word, asked);
    } else if (word < SYSTEM_BUS) {
        fetch->free_at = asked + 1;
    } else { /* a fetch passes through a register on its way to the system bus */
        fetch->free_at = system_bus_transfer(core, asked + 1, false);
    }
    return fetch->free_at + 1;
}

static uint64_t next_request_at(const fetch_t *fetch)
{
    return later(fetch->free_at, fetch->room_at[slot_of(fetch->next_word)]);
}

INLINE static inline void fetch_next(core_t *core)
{
    fetch_t *fetch = &core->fetch;
    fetch->ready_at[slot_of(fetch->next_word)] = fetch_word(core, fetch->next_word, next_request_at(fetch));
    fetch->next_word += 4;
}

/* Makes the requests that come before the given cycle. */
void fetch_until(core_t *core, uint64_t cycle)
{
    while (core->fetch.next_word != core->fetch.end_word && next_request_at(&core->fetch) < cycle) {
        fetch_next(core);
    }
}

/* Returns the cycle in which all of the instruction is in the queue. */
INLINE uint64_t fetch_instruction(core_t *core, const instruction_t *instruction)
{
    uint32_t last = (instruction->address + instruction->size - 1) & ~3u;
    while ((int32_t)(last - core->fetch.next_word) >= 0) {
        fetch_next(core);
    }
    return core->fetch.ready_at[slot_of(last)];
}

/* If the instruction uses up a word, another may be asked for from the given cycle on. */
void fetch_make_room(core_t *core, const instruction_t *instruction, uint64_t cycle)
{
    fetch_t *fetch = &core->fetch;
    if ((instruction->address & 2) + instruction->size >= 4) {
        fetch->room_at[slot_of(fetch->end_word)] = cycle;
        fetch->end_word += 4;
    }
}

/* Asks for the first word at a branch's target. That takes the bus even if the branch is then not taken. */
void fetch_target(core_t *core, uint32_t target, uint64_t cycle)
{
    fetch_t *fetch = &core->fetch;
    /* A request on one bus cannot overlap the data of one on the other. */
    bool changes_bus = (fetch->next_word >= SYSTEM_BUS) != (target >= SYSTEM_BUS);
    fetch->target_ready_at = fetch_word(core, target & ~3u, later(cycle, fetch->free_at + changes_bus));
}

/* Drops the queue and goes on from the target. Two words can be fetched before the branch has ended. */
void fetch_follow_target(core_t *core, uint32_t target)
{
    fetch_t *fetch = &core->fetch;
    uint32_t word = target & ~3u;
    fetch->ready_at[slot_of(word)] = fetch->target_ready_at;
    fetch->room_at[slot_of(word + 4)] = later(core->shared.cycles, 2) - 2;
    fetch->room_at[slot_of(word + 8)] = core->shared.cycles;
    fetch->next_word = word + 4;
    fetch->end_word = word + 4 * QUEUE_WORDS;
}
