/* When instruction words and flash data arrive: the core's fetch queue, then ST's flash interface. */
#include "core.h"

enum { NO_LINE = 0, FETCH_TO_EXECUTE = 2 };

/* Flash and its alias at address 0 give the same line. */
static uint32_t line_of(const core_t *core, uint32_t address)
{
    return (address | 0x08000000u) >> core->shared.line_shift;
}

static bool holds(const cache_t *cache, uint32_t line)
{
    return cache->lines[cache->last_place[line % FLASH_LINES]] == line;
}

/* True on a hit. A miss replaces the line that was used longest ago. */
static bool use_line(cache_t *cache, uint64_t size, uint32_t line)
{
    bool hit = holds(cache, line);
    if (!hit) {
        uint8_t oldest = 0;
        for (uint8_t place = 1; place < size; place++) {
            oldest = cache->used_at[place] < cache->used_at[oldest] ? place : oldest;
        }
        cache->lines[oldest] = line;
        cache->last_place[line % FLASH_LINES] = oldest;
    }
    cache->used_at[cache->last_place[line % FLASH_LINES]] = ++cache->uses;
    return hit;
}

static void prefetch_line(core_t *core, uint32_t line, uint64_t now)
{
    fetch_t *fetch = &core->fetch;
    bool cached = core->shared.code_cache && holds(&fetch->code, line);
    if (!cached && line != fetch->prefetched_line) {
        fetch->prefetched_line = line;
        fetch->prefetched_at = now + 1 + core->shared.wait_states;
    }
}

static uint64_t flash_word_arrives(core_t *core, uint32_t address, uint64_t asked)
{
    fetch_t *fetch = &core->fetch;
    uint64_t arrives = asked + 1;
    uint32_t line = line_of(core, address);
    if (core->shared.wait_states == 0 || line == fetch->line) {
        return arrives;
    }
    fetch->line = line;
    if (!(core->shared.code_cache && use_line(&fetch->code, core->shared.code_cache, line))) {
        bool prefetched = line == fetch->prefetched_line;
        arrives = prefetched ? later(arrives, fetch->prefetched_at) : arrives + core->shared.wait_states;
        fetch->prefetched_line = NO_LINE;
    }
    if (core->shared.prefetch) {
        prefetch_line(core, line + 1, arrives);
    }
    return arrives;
}

/* A word is asked for once the one before has come and the queue has room for it. */
static void take_word(core_t *core, uint32_t word)
{
    fetch_t *fetch = &core->fetch;
    uint64_t asked = later(fetch->arrived, fetch->taken[fetch->slot] + FETCH_TO_EXECUTE);
    fetch->arrived = word >= SYSTEM_BUS ? asked + 2 : flash_word_arrives(core, word, asked);
    fetch->starved = fetch->arrived >= core->shared.cycles;
    core->shared.cycles = later(core->shared.cycles, fetch->arrived);
    fetch->taken[fetch->slot] = core->shared.cycles;
    fetch->slot = fetch->slot + 1 < QUEUE_WORDS ? fetch->slot + 1 : 0;
    fetch->word = word;
}

void fetch_instruction(core_t *core, const instruction_t *instruction)
{
    uint32_t first = instruction->address & ~3u;
    uint32_t last = (instruction->address + instruction->size - 1) & ~3u;
    if (first != core->fetch.word) {
        take_word(core, first);
    }
    if (last != first) {
        take_word(core, last);
    }
}

/* The last cycle of a refill is the fetch of the target's first word, which take_word() charges. */
void fetch_from_target(core_t *core, uint32_t target, uint32_t refill)
{
    fetch_t *fetch = &core->fetch;
    bool bus_busy = target >= SYSTEM_BUS; /* the fetch under way there takes a second cycle */
    fetch->arrived = core->shared.cycles + refill - 1 + bus_busy;
    fetch->word = NOWHERE;
    for (uint32_t slot = 0; slot < QUEUE_WORDS; slot++) {
        fetch->taken[slot] = 0;
    }
}

/* A store that costs nothing takes back the extra cycle of an earlier load, so the queue never waited it. */
void fetch_catch_up(core_t *core)
{
    core->fetch.arrived--;
    for (uint32_t slot = 0; slot < QUEUE_WORDS; slot++) {
        core->fetch.taken[slot] -= core->fetch.taken[slot] > 0;
    }
}

/* Data goes before instructions, so a read also holds up a prefetch that is under way. */
uint32_t flash_data_wait(core_t *core, uint32_t address, uint32_t span)
{
    fetch_t *fetch = &core->fetch;
    uint32_t reads = 0;
    for (uint32_t word = address & ~3u; word < address + span; word += 4) {
        reads += !(core->shared.data_cache &&
                   use_line(&fetch->data, core->shared.data_cache, line_of(core, word)));
    }
    if (fetch->prefetched_at > core->shared.cycles) {
        fetch->prefetched_at += reads * (1 + core->shared.wait_states);
    }
    return reads * (uint32_t)core->shared.wait_states;
}

EXPORT void empty_caches(core_t *core, bool code, bool data)
{
    for (uint32_t place = 0; code && place < MOST_CACHE_LINES; place++) {
        core->fetch.code.lines[place] = NO_LINE;
    }
    for (uint32_t place = 0; data && place < MOST_CACHE_LINES; place++) {
        core->fetch.data.lines[place] = NO_LINE;
    }
    core->fetch.line = core->fetch.prefetched_line = NO_LINE;
}
