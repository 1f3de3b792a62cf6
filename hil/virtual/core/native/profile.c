/* Adds up the cycles between given addresses, such as the edges of functions. It changes no count. */
#include "core.h"

/* The number of edges at or below the address. */
static uint64_t span_of(const shared_t *shared, uint64_t address)
{
    uint64_t low = 0, high = shared->profile_edge_count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (shared->profile_edges[middle] <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Called before each instruction. The cycles since the last call belong to the one before it. */
NOINLINE void profile_previous(core_t *core)
{
    shared_t *shared = &core->shared;
    shared->profile_cycles[span_of(shared, shared->pc)] += shared->cycles - shared->profiled_until;
    shared->profiled_until = shared->cycles;
}
