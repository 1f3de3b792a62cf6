/* Carries out a clock plan that the host worked out (hil/toolchain/clocks.py). */
#include "platform.h"
#include "stm32.h"

typedef struct {
    uint32_t core_hz, usart_hz;
    uint32_t pll_m, pll_n, pll_p, pll_q; /* as factors: source / m * n / p */
    uint32_t hpre, ppre1, ppre2;         /* as RCC_CFGR encodes them */
    uint32_t wait_states;
    bool overdrive;
    bool external;
} clock_plan_t;

static const clock_plan_t external_plan = {BOARD_EXTERNAL_PLAN};
static const clock_plan_t internal_plan = {BOARD_INTERNAL_PLAN};
static const clock_plan_t reset_plan = {.core_hz = HSI_HZ, .usart_hz = HSI_HZ};

enum {
    HSE_START_US = 100000, /* what ST's drivers allow; a crystal typically takes 2 ms */
    SETTLE_US = 5000,      /* the PLL locks within 0.3 ms, and the rest is quicker */
    POLL_US = 50,
};

/* Counts instructions, since the DWT may be dead. A turn takes at least 3 cycles of the reset clock. */
static void pause_between_polls(void)
{
    uint32_t turns = HSI_HZ / 1000000u * POLL_US / 3;
    __asm__ volatile("1: subs %0, %0, #1\n\tbne 1b" : "+r"(turns) : : "cc");
}

static bool await(const volatile uint32_t *reg, uint32_t mask, uint32_t wanted, uint32_t limit_us)
{
    for (uint32_t waited_us = 0; (*reg & mask) != wanted; waited_us += POLL_US) {
        if (waited_us >= limit_us) {
            return false;
        }
        pause_between_polls();
    }
    return true;
}

static bool await_flag(const volatile uint32_t *reg, uint32_t flag)
{
    return await(reg, flag, flag, SETTLE_US);
}

#if BOARD_FAMILY == 1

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

static void read_flash_accelerator(clock_state_t *state)
{
    state->prefetch = FLASH_ACR & FLASH_ACR_PRFTBS;
}

#else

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

#endif

static bool select_source(uint32_t source)
{
    replace_bits(&RCC_CFGR, RCC_CFGR_SW, FIELD(RCC_CFGR_SW, source));
    return await(&RCC_CFGR, RCC_CFGR_SWS, FIELD(RCC_CFGR_SWS, source), SETTLE_US);
}

/* Only while on HSI, where any setting is safe. New wait states hold once they read back. */
static bool prepare_buses(const clock_plan_t *plan)
{
    replace_bits(&RCC_CFGR, RCC_CFGR_HPRE | RCC_CFGR_PPRE1 | RCC_CFGR_PPRE2,
                 FIELD(RCC_CFGR_HPRE, plan->hpre) | FIELD(RCC_CFGR_PPRE1, plan->ppre1) |
                     FIELD(RCC_CFGR_PPRE2, plan->ppre2));
    replace_bits(&FLASH_ACR, FLASH_ACR_LATENCY, plan->wait_states);
    return await(&FLASH_ACR, FLASH_ACR_LATENCY, plan->wait_states, SETTLE_US);
}

/* Undoes a failed attempt, or what earlier firmware set up when a debugger starts this one with no reset. */
static void return_to_reset_clock(void)
{
    RCC_CR |= RCC_CR_HSION;
    if (await_flag(&RCC_CR, RCC_CR_HSIRDY) && select_source(SW_HSI)) {
        prepare_buses(&reset_plan);
        RCC_CR &= ~RCC_CR_PLLON;
        RCC_CR &= ~RCC_CR_HSEON;
        await(&RCC_CR, RCC_CR_PLLRDY | RCC_CR_HSERDY, 0, SETTLE_US);
    }
}

static bool start_hse(void)
{
    /* Two writes: HSEBYP may change only while HSE is off. */
    replace_bits(&RCC_CR, RCC_CR_HSEBYP, BOARD_HSE_BYPASS ? RCC_CR_HSEBYP : 0);
    RCC_CR |= RCC_CR_HSEON;
    return await(&RCC_CR, RCC_CR_HSERDY, RCC_CR_HSERDY, HSE_START_US);
}

static bool start_pll(const clock_plan_t *plan)
{
    configure_pll(plan);
    RCC_CR |= RCC_CR_PLLON;
    return await_flag(&RCC_CR, RCC_CR_PLLRDY);
}

static bool try_plan(const clock_plan_t *plan)
{
    const bool running = (!plan->external || start_hse()) && start_pll(plan) &&
                         (!plan->overdrive || start_overdrive()) && prepare_buses(plan) &&
                         select_source(SW_PLL);
    if (!running) {
        return_to_reset_clock();
    }
    return running;
}

/* HSI stays on whatever the source: the F1 needs it to program flash. */
clock_state_t clock_start(void)
{
    return_to_reset_clock();
    start_flash_accelerator();
    const clock_plan_t *plan = try_plan(&external_plan)   ? &external_plan
                               : try_plan(&internal_plan) ? &internal_plan
                                                          : &reset_plan;
    clock_state_t state = {
        .core_hz = plan->core_hz,
        .usart_hz = plan->usart_hz,
        .wait_states = FLASH_ACR & FLASH_ACR_LATENCY,
        .external = plan->external,
    };
    read_flash_accelerator(&state);
    return state;
}
