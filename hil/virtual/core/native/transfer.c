/* The load-store unit. A transfer has its address on the bus in one cycle and its data in the next, so it
 * can start while the one before it waits for its data. */
#include "core.h"

/* Flash, core-coupled RAM, SRAM, the peripherals and the core's own registers. */
static uint32_t memory_of(uint32_t address)
{
    return address >> 28;
}

static bool on_system_bus(uint32_t address)
{
    return address >= SYSTEM_BUS && address < PRIVATE_BUS;
}

/* Returns the cycle in which the bus takes the next address. SRAM needs a cycle between a write and a read.
 */
uint64_t system_bus_transfer(core_t *core, uint64_t asked, bool writes)
{
    system_bus_t *bus = &core->system_bus;
    bool turns_round = bus->wrote && !writes && asked <= bus->free_at;
    bus->free_at = later(asked, bus->free_at) + 1 + turns_round;
    bus->wrote = writes;
    return bus->free_at;
}

/* The first cycle in which the instruction before it lets a transfer start. */
uint64_t transfer_start(const core_t *core, const instruction_t *instruction, uint32_t address)
{
    const previous_t *previous = &core->pipeline.previous;
    uint64_t now = core->shared.cycles;
    uint32_t operands = 1u << instruction->base | 1u << instruction->index;
    if (previous->late_results & operands) {
        return now + 1; /* an address is worked out a stage early, in the decoder */
    }
    if (previous->kind == LOAD) {
        bool overlaps = (instruction->flags & FOLLOWS_LOAD) && !(previous->results & operands) &&
                        memory_of(address) == memory_of(previous->data_address);
        return now - overlaps;
    }
    /* Any instruction but a load can run while a store's data leaves the write buffer. */
    bool is_buffered = previous->kind == STORE && !(previous->flags & ENDS_WAITING);
    return now + (is_buffered && (instruction->flags & READS));
}

/* The bus moves aligned bytes, half-words and words, so an unaligned transfer is made in pieces. */
static uint32_t extra_pieces(uint32_t address, uint32_t span)
{
    uint32_t past = address & (span - 1);
    return past == 0 ? 0 : span == 4 && (past & 1) ? 2 : 1;
}

/* Data has priority at the flash array, so a run of reads keeps the fetches out until it ends. */
static uint64_t read_flash(core_t *core, uint32_t address, uint32_t step, uint32_t count, uint64_t cycle)
{
    if (core->flash.free_at < cycle) {
        fetch_until(core, cycle);
    }
    for (uint32_t done = 0; done < count; done++) {
        cycle = flash_read(core, address + done * step, cycle);
    }
    return cycle;
}

/* A fetch that is already in the system bus's register goes first. None follows once PC is to be loaded. */
static uint64_t share_system_bus(core_t *core, uint32_t flags, uint32_t count, uint64_t cycle)
{
    for (uint32_t done = 0; done < count; done++) {
        if (done == 0 || !(flags & JUMPS)) {
            fetch_until(core, cycle);
        }
        cycle = system_bus_transfer(core, cycle, flags & WRITES);
    }
    return cycle;
}

/* Returns the cycle after the instruction's last. */
INLINE uint64_t transfer_end(core_t *core, const instruction_t *instruction, uint32_t address, uint64_t start)
{
    bool is_aligned = instruction->flags & ALIGNED;
    uint32_t planned = instruction->span > 4 ? instruction->span / 4 : 1;
    uint32_t count = planned + (is_aligned ? 0 : extra_pieces(address, instruction->span));
    uint64_t last_data_at = start + count;
    if (in_flash(address) && (instruction->flags & READS)) {
        last_data_at = read_flash(core, address, is_aligned ? 4 : 1, count, start);
    } else if (instruction->address >= SYSTEM_BUS && on_system_bus(address)) {
        last_data_at = share_system_bus(core, instruction->flags, count, start);
    }
    return last_data_at + instruction->cycles - planned;
}
