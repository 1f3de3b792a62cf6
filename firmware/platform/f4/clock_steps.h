/* The steps of a clock plan that are particular to the STM32F4. Only clock.c includes this. */
#include "art.h"
#include "pll.h"

/* Revision A of the F405 and F407 cannot prefetch. It reports the F2's device ID, or its own with 0x1000. */
static bool can_prefetch(void)
{
    const uint32_t idcode = DBGMCU_IDCODE;
    const uint32_t device = FIELD_OF(DBGMCU_IDCODE_DEV_ID, idcode);
    return device != 0x411 && !(device == 0x413 && FIELD_OF(DBGMCU_IDCODE_REV_ID, idcode) == 0x1000);
}

static void start_flash_accelerator(void)
{
    start_art(can_prefetch());
}
