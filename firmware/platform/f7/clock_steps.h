/* The steps of a clock plan that are particular to the STM32F7. Only clock.c includes this. */
#include "../f4/pll.h"

static void invalidate_data_cache(void)
{
    SCB_CSSELR = CSSELR_DATA_CACHE;
    synchronize();
    const uint32_t shape = SCB_CCSIDR; /* both counts are one too low */
    for (uint32_t set = 0; set <= FIELD_OF(SCB_CCSIDR_NUMSETS, shape); set++) {
        for (uint32_t way = 0; way <= FIELD_OF(SCB_CCSIDR_ASSOCIATIVITY, shape); way++) {
            SCB_DCISW = FIELD(SCB_DCISW_SET, set) | FIELD(SCB_DCISW_WAY, way);
        }
    }
}

/* The image runs at 0x08000000, through the core's caches. ST's ART accelerator and prefetch serve only the
 * flash's other address, 0x00200000, so they stay off. */
static void start_flash_accelerator(void)
{
    /* The caches hold noise after power-on. One that is already on may hold the only copy of a variable. */
    if (!(SCB_CCR & SCB_CCR_DC)) {
        invalidate_data_cache();
    }
    SCB_ICIALLU = 0;
    synchronize();
    SCB_CCR |= SCB_CCR_IC | SCB_CCR_DC;
    synchronize();
}

static void read_flash_accelerator(clock_state_t *state)
{
    const uint32_t ccr = SCB_CCR;
    state->caches = (ccr & SCB_CCR_IC) && (ccr & SCB_CCR_DC);
}
