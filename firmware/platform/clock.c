/* Carries out a clock plan that the host computed (hil/toolchain/clocks.py). */
#include "platform.h"
#include "stm32.h"

typedef struct {
    uint32_t core_hz, usart_hz;
    uint32_t pll_m, pll_n, pll_p, pll_q; /* as factors: source / m * n / p */
    uint32_t hpre, ppre1, ppre2;         /* as RCC_CFGR encodes them */
    uint32_t wait_states;
    bool overdrive;
    bool ahb_step; /* the core reaches and leaves this clock by way of half of it, to protect the regulator */
    bool external;
} clock_plan_t;

static const clock_plan_t first_plan = {BOARD_FIRST_PLAN};
static const clock_plan_t fallback_plan = {BOARD_FALLBACK_PLAN};
static const clock_plan_t hsi_plan = {.core_hz = HSI_HZ, .usart_hz = HSI_HZ};

enum {
    HSE_START_US = 100000, /* what ST's drivers allow; a crystal typically takes 2 ms */
    SETTLE_US = 5000,      /* the PLL locks within 0.3 ms, and the rest is quicker */
    POLL_US = 50,
};

/* Counts instructions, since the DWT may be dead. A turn takes at least 3 cycles of HSI. */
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

/* The family's configure_pll, start_overdrive, start_flash_accelerator, read_flash_accelerator and
 * empty_caches. */
#include "clock_steps.h"

static bool select_source(uint32_t source)
{
    replace_bits(&RCC_CFGR, RCC_CFGR_SW, FIELD(RCC_CFGR_SW, source));
    return await(&RCC_CFGR, RCC_CFGR_SWS, FIELD(RCC_CFGR_SWS, source), SETTLE_US);
}

static void divide_ahb(uint32_t hpre)
{
    replace_bits(&RCC_CFGR, RCC_CFGR_HPRE, FIELD(RCC_CFGR_HPRE, hpre));
}

static bool select_pll(const clock_plan_t *plan)
{
    if (!plan->ahb_step) {
        return select_source(SW_PLL);
    }
    divide_ahb(HPRE_HALVED);
    if (!select_source(SW_PLL)) {
        return false;
    }
    pause_between_polls(); /* 9 us at 85 MHz, where the manuals ask for 1 */
    divide_ahb(plan->hpre);
    return true;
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

/* Leaves MSI, where a chip starts on it. Also undoes a failed attempt, or what earlier firmware set up when
 * a debugger starts this one with no reset. */
static void return_to_hsi(void)
{
    if (first_plan.ahb_step && FIELD_OF(RCC_CFGR_SWS, RCC_CFGR) == SW_PLL) {
        divide_ahb(HPRE_HALVED);
    }
    RCC_CR |= RCC_CR_HSION;
    if (await_flag(&RCC_CR, RCC_CR_HSIRDY) && select_source(SW_HSI)) {
        prepare_buses(&hsi_plan);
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
                         (!plan->overdrive || start_overdrive()) && prepare_buses(plan) && select_pll(plan);
    if (!running) {
        return_to_hsi();
    }
    return running;
}

/* HSI stays on whatever the source: the F1 needs it to program flash. */
clock_state_t clock_start(void)
{
    return_to_hsi();
    start_flash_accelerator();
    const clock_plan_t *plan = try_plan(&first_plan)      ? &first_plan
                               : try_plan(&fallback_plan) ? &fallback_plan
                                                          : &hsi_plan;
    clock_state_t state = {
        .core_hz = plan->core_hz,
        .usart_hz = plan->usart_hz,
        .wait_states = FLASH_ACR & FLASH_ACR_LATENCY,
        .external = plan->external,
    };
    read_flash_accelerator(&state);
    return state;
}
