/* The steps of a clock plan that are particular to the STM32F7. Only clock.c includes this. */
#include "../f4/pll.h"

/* Applies DCISW or DCCISW, which take the same fields. */
static void for_each_data_line(volatile uint32_t *operation)
{
    SCB_CSSELR = CSSELR_DATA_CACHE;
    synchronize();
    const uint32_t shape = SCB_CCSIDR; /* both counts are one too low */
    for (uint32_t set = 0; set <= FIELD_OF(SCB_CCSIDR_NUMSETS, shape); set++) {
        for (uint32_t way = 0; way <= FIELD_OF(SCB_CCSIDR_ASSOCIATIVITY, shape); way++) {
            *operation = FIELD(SCB_DCISW_SET, set) | FIELD(SCB_DCISW_WAY, way);
        }
    }
}

void empty_caches(void)
{
    /* A cache that is on may hold the only copy of a variable. One that is off holds random data after
     * power-on. */
    for_each_data_line(SCB_CCR & SCB_CCR_DC ? &SCB_DCCISW : &SCB_DCISW);
    SCB_ICIALLU = 0;
    synchronize();
}

/* The image runs at 0x08000000, through the core's caches. ST's ART accelerator and prefetch serve only the
 * flash's other address, 0x00200000, so they stay off. */
static void start_flash_accelerator(void)
{
    empty_caches();
    SCB_CCR |= SCB_CCR_IC | SCB_CCR_DC;
    synchronize();
}

static void read_flash_accelerator(clock_state_t *state)
{
    const uint32_t ccr = SCB_CCR;
    state->caches = (ccr & SCB_CCR_IC) && (ccr & SCB_CCR_DC);
}
