/* The PLL and the regulator of the STM32F4 and F7. Part of their clock_steps.h. */

static void configure_pll(const clock_plan_t *plan)
{
    /* The regulator takes a new scale only while the PLL is off. */
    enable_peripheral(&RCC_APB1ENR, RCC_APB1ENR_PWREN);
    if (BOARD_VOLTAGE_SCALE != 0) {
        replace_bits(&PWR_CR, PWR_CR_VOS, FIELD(PWR_CR_VOS, BOARD_VOLTAGE_SCALE));
    }
    /* The other bits keep their reset values: on the F446 they are PLLR, which must not be 0. */
    replace_bits(&RCC_PLLCFGR,
                 RCC_PLLCFGR_PLLM | RCC_PLLCFGR_PLLN | RCC_PLLCFGR_PLLP | RCC_PLLCFGR_PLLQ |
                     RCC_PLLCFGR_PLLSRC,
                 FIELD(RCC_PLLCFGR_PLLM, plan->pll_m) | FIELD(RCC_PLLCFGR_PLLN, plan->pll_n) |
                     FIELD(RCC_PLLCFGR_PLLP, plan->pll_p / 2 - 1) | FIELD(RCC_PLLCFGR_PLLQ, plan->pll_q) |
                     FIELD(RCC_PLLCFGR_PLLSRC, plan->external));
}

/* With the PLL on but not yet selected, and before any other peripheral has a clock. */
static bool start_overdrive(void)
{
    PWR_CR |= PWR_CR_ODEN;
    if (!await_flag(&PWR_CSR, PWR_CSR_ODRDY)) {
        return false;
    }
    PWR_CR |= PWR_CR_ODSWEN;
    return await_flag(&PWR_CSR, PWR_CSR_ODSWRDY);
}
