/* ST's flash interface: one array that fetches and data reads share, a prefetch buffer and two caches. */
#include "core.h"

enum { NO_LINE = 0, LONGEST_YIELD = 2 };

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

static bool in_code_cache(core_t *core, uint32_t line)
{
    return core->shared.code_cache && use_line(&core->flash.code, core->shared.code_cache, line);
}

/* The F1's interface, which is 64 bits wide and has no cache, in contrast to the F4's accelerator. */
static bool is_plain(const core_t *core)
{
    return core->shared.line_shift == 3 && !core->shared.code_cache;
}

static void prefetch_line(core_t *core, uint32_t line, uint64_t cycle)
{
    flash_t *flash = &core->flash;
    if (line == flash->prefetched_line || (core->shared.code_cache && holds(&flash->code, line))) {
        return;
    }
    /* Published counts show that an F103 with two wait states takes 13 cycles for four lines, not 12. */
    bool is_slow = is_plain(core) && core->shared.wait_states >= 2 && line % 4 == 0;
    flash->prefetched_line = line;
    flash->prefetched_at = cycle + 1 + core->shared.wait_states + is_slow;
}

/* The first word of a line that is not the current one. */
NOINLINE static uint64_t fetch_line(core_t *core, uint32_t line, uint64_t asked)
{
    flash_t *flash = &core->flash;
    flash->line = line;
    uint64_t read_by = asked;
    if (!in_code_cache(core, line)) {
        if (core->shared.wait_states == 0) { /* data reads hold it up only briefly */
            return earlier(later(asked, flash->free_at), asked + LONGEST_YIELD) + 1;
        }
        read_by = line == flash->prefetched_line
                      ? flash->prefetched_at
                      : later(asked, flash->free_at) + 1 + core->shared.wait_states;
        flash->prefetched_line = NO_LINE;
    }
    if (core->shared.prefetch && core->shared.wait_states) {
        prefetch_line(core, line + 1, later(asked, read_by));
    }
    return later(asked + 1, read_by);
}

/* Returns the cycle in which the word is on the bus. */
INLINE uint64_t flash_fetch(core_t *core, uint32_t address, uint64_t asked)
{
    if (core->shared.wait_states == 0 && is_plain(core)) { /* each word is read from the array */
        return later(asked, core->flash.free_at) + 1;
    }
    uint32_t line = line_of(core, address);
    return line == core->flash.line ? asked + 1 : fetch_line(core, line, asked);
}

/* Returns the cycle in which the data is on the bus. A read holds up a prefetch that is under way. */
uint64_t flash_read(core_t *core, uint32_t address, uint64_t asked)
{
    flash_t *flash = &core->flash;
    if (core->shared.data_cache && use_line(&flash->data, core->shared.data_cache, line_of(core, address))) {
        return asked + 1;
    }
    if (flash->prefetched_at > asked) {
        flash->prefetched_at += 1 + core->shared.wait_states;
    }
    flash->free_at = asked + 1 + core->shared.wait_states;
    return flash->free_at;
}

EXPORT void empty_caches(core_t *core, bool code, bool data)
{
    for (uint32_t place = 0; code && place < MOST_CACHE_LINES; place++) {
        core->flash.code.lines[place] = NO_LINE;
    }
    for (uint32_t place = 0; data && place < MOST_CACHE_LINES; place++) {
        core->flash.data.lines[place] = NO_LINE;
    }
    core->flash.line = core->flash.prefetched_line = NO_LINE;
}
