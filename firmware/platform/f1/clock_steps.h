/* The steps of a clock plan that are particular to the STM32F1. Only clock.c includes this. */

static void configure_pll(const clock_plan_t *plan)
{
    /* HSI is always halved on its way in. */
    const uint32_t from_hse = RCC_CFGR_PLLSRC | (plan->pll_m == 2 ? RCC_CFGR_PLLXTPRE : 0);
    replace_bits(&RCC_CFGR, RCC_CFGR_PLLSRC | RCC_CFGR_PLLXTPRE | RCC_CFGR_PLLMUL,
                 (plan->external ? from_hse : 0) | FIELD(RCC_CFGR_PLLMUL, plan->pll_n - 2));
}

static bool start_overdrive(void)
{
    return false;
}

/* Prefetch may be switched only below 24 MHz with AHB undivided, which holds here. */
static void start_flash_accelerator(void)
{
    FLASH_ACR |= FLASH_ACR_PRFTBE;
}

/* The F1 has none. */
void empty_caches(void)
{
}

static void read_flash_accelerator(clock_state_t *state)
{
    state->prefetch = FLASH_ACR & FLASH_ACR_PRFTBS;
}
