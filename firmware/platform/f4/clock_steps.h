/* The steps of a clock plan that are particular to the STM32F4. Only clock.c includes this. */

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

/* Revision A of the F405 and F407 cannot prefetch. It reports the F2's device ID, or its own with 0x1000. */
static bool can_prefetch(void)
{
    const uint32_t idcode = DBGMCU_IDCODE;
    const uint32_t device = FIELD_OF(DBGMCU_IDCODE_DEV_ID, idcode);
    return device != 0x411 && !(device == 0x413 && FIELD_OF(DBGMCU_IDCODE_REV_ID, idcode) == 0x1000);
}

static void start_flash_accelerator(void)
{
    /* The caches may hold lines of the image before this one, and can be emptied only while off. */
    const uint32_t latency = FLASH_ACR & FLASH_ACR_LATENCY;
    FLASH_ACR = latency;
    FLASH_ACR = latency | FLASH_ACR_ICRST | FLASH_ACR_DCRST;
    FLASH_ACR = latency;
    FLASH_ACR = latency | FLASH_ACR_ICEN | FLASH_ACR_DCEN | (can_prefetch() ? FLASH_ACR_PRFTEN : 0);
}

static void read_flash_accelerator(clock_state_t *state)
{
    const uint32_t acr = FLASH_ACR;
    state->prefetch = acr & FLASH_ACR_PRFTEN;
    state->caches = (acr & FLASH_ACR_ICEN) && (acr & FLASH_ACR_DCEN);
}
