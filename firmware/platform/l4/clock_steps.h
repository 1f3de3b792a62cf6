/* The steps of a clock plan that are particular to the STM32L4, L4+ and G4. Only clock.c includes this. */
#include "art.h"

/* The voltage comes first: it limits the PLL's output too. Boost is these chips' over-drive. */
static void configure_pll(const clock_plan_t *plan)
{
    enable_peripheral(&RCC_APB1ENR, RCC_APB1ENR_PWREN);
    if (plan->overdrive) {
        PWR_CR5 &= ~PWR_CR5_R1MODE;
    }
    replace_bits(&PWR_CR1, PWR_CR1_VOS, FIELD(PWR_CR1_VOS, BOARD_VOLTAGE_SCALE));
    await(&PWR_SR2, PWR_SR2_VOSF, 0, SETTLE_US);
    /* Output R drives the core. */
    replace_bits(&RCC_PLLCFGR, RCC_PLLCFGR_PLLSRC | RCC_PLLCFGR_PLLM | RCC_PLLCFGR_PLLN | RCC_PLLCFGR_PLLR,
                 FIELD(RCC_PLLCFGR_PLLSRC, plan->external ? PLLSRC_HSE : PLLSRC_HSI) |
                     FIELD(RCC_PLLCFGR_PLLM, plan->pll_m - 1) | FIELD(RCC_PLLCFGR_PLLN, plan->pll_n) |
                     FIELD(RCC_PLLCFGR_PLLR, plan->pll_p / 2 - 1) | RCC_PLLCFGR_PLLREN);
}

/* Only confirms what configure_pll asked for. */
static bool start_overdrive(void)
{
    return !(PWR_CR5 & PWR_CR5_R1MODE) && !(PWR_SR2 & PWR_SR2_VOSF);
}

static void start_flash_accelerator(void)
{
    start_art(true);
}
