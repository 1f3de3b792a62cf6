/* Start-up, main, and what ST's HAL would do. F4 and L4 set the clock, the UART and the watchdogs up. */
#include "application.h"

#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define VTOR     REGISTER(0xE000ED08)
#define SHPR3    REGISTER(0xE000ED20)
#define CPACR    REGISTER(0xE000ED88)
#define IWDG_KR  REGISTER(0x40003000)
#define IWDG_RLR REGISTER(0x40003008)
#define IWDG_WIN REGISTER(0x40003010)
#define WWDG_CR  REGISTER(0x40002C00)
#define WWDG_CFR REGISTER(0x40002C04)

static volatile uint32_t milliseconds;
static uint32_t core_khz = 16000;

#if defined(F4)
#define RCC_CR      REGISTER(0x40023800)
#define RCC_PLLCFGR REGISTER(0x40023804)
#define RCC_CFGR    REGISTER(0x40023808)
#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB1ENR REGISTER(0x40023840)
#define FLASH_ACR   REGISTER(0x40023C00)
#define GPIOA_MODER REGISTER(0x40020000)
#define GPIOA_AFRL  REGISTER(0x40020020)
#define USART2_SR   REGISTER(0x40004400)
#define USART2_DR   REGISTER(0x40004404)
#define USART2_BRR  REGISTER(0x40004408)
#define USART2_CR1  REGISTER(0x4000440C)
enum { KHZ = 168000, WAIT_STATES = 5, PLL_FROM_HSI = 16 | 336 << 6 | 7 << 24, SW_PLL = 2 };
enum { DIVIDERS = 5 << 10 | 4 << 13 };
enum { HSEON = 1 << 16, HSERDY = 1 << 17, PLL_FROM_HSE = 8 | 336 << 6 | 1 << 22 | 7 << 24 };
uint32_t SystemCoreClock;
#elif defined(L4)
#define RCC_CR      REGISTER(0x40021000)
#define RCC_CFGR    REGISTER(0x40021008)
#define RCC_PLLCFGR REGISTER(0x4002100C)
#define FLASH_ACR   REGISTER(0x40022000)
enum { KHZ = 80000, WAIT_STATES = 4, PLL_FROM_MSI = 1 | 40 << 8 | 1 << 24, SW_PLL = 3, DIVIDERS = 0 };
#endif
enum { PLLON = 1 << 24, PLLRDY = 1 << 25, CACHES = 3 << 9, TXE = 1 << 7, WDGA = 1 << 7 };

KEPT void set_clock(void)
{
#if defined(F4) || defined(L4)
    if (core_khz == KHZ) {
        return;
    }
    FLASH_ACR = CACHES | WAIT_STATES;
    (void)FLASH_ACR;
#ifdef CRYSTAL_HZ
    RCC_CR |= HSEON;
    while (!(RCC_CR & HSERDY)) {
    }
    RCC_PLLCFGR = PLL_FROM_HSE;
    SystemCoreClock = CRYSTAL_HZ / 8 * 168;
#elif defined(F4)
    RCC_PLLCFGR = PLL_FROM_HSI;
#else
    RCC_PLLCFGR = PLL_FROM_MSI;
#endif
    RCC_CR |= PLLON;
    while (!(RCC_CR & PLLRDY)) {
    }
    RCC_CFGR = DIVIDERS | SW_PLL;
    while ((RCC_CFGR >> 2 & 3) != SW_PLL) {
    }
    core_khz = KHZ;
#endif
}

KEPT void start_tick(void)
{
    SYST_RVR = core_khz - 1;
    SYST_CSR = 7;
}

KEPT void delay_ms(uint32_t count)
{
    for (uint32_t start = milliseconds; milliseconds - start < count;) {
    }
}

KEPT void start_uart(void)
{
#ifdef F4
    RCC_AHB1ENR |= 1;
    RCC_APB1ENR |= 1 << 17;
    (void)RCC_APB1ENR;
    GPIOA_AFRL |= 7 << 8;
    GPIOA_MODER |= 2 << 4;
    USART2_BRR = 42000000 / 115200;
    USART2_CR1 = 1 << 13 | 1 << 3;
#endif
}

KEPT void print(const char *text)
{
    for (; *text; text++) {
#ifdef F4
        while (!(USART2_SR & TXE)) {
        }
        USART2_DR = *text;
#endif
    }
}

/* Each runs out within a few calls of the slow function. Their windows forbid a refresh after a quick one. */
KEPT void start_watchdogs(void)
{
#if defined(F4)
    RCC_APB1ENR |= 1 << 11;
    (void)RCC_APB1ENR;
    WWDG_CFR = 1 << 7 | 0x7C;
    WWDG_CR = WDGA | 0x7F;
#endif
#if defined(F4) || defined(L4)
    IWDG_KR = 0xCCCC;
    IWDG_KR = 0x5555;
    IWDG_RLR = 100;
#endif
#if defined(F4)
    IWDG_KR = 0xAAAA;
#elif defined(L4)
    IWDG_WIN = 95;
#endif
}

KEPT void refresh_watchdogs(void)
{
#if defined(F4) || defined(L4)
    IWDG_KR = 0xAAAA;
#endif
#ifdef F4
    WWDG_CR = WDGA | 0x7F;
#endif
}

KEPT void error_handler(void)
{
    __asm__ volatile("cpsid i");
    for (;;) {
    }
}

KEPT void idle(void)
{
    delay_ms(3);
    refresh_watchdogs();
}

#ifdef TASK
/* As an RTOS does: the model runs on a small stack of its own, without privilege. */
static uint64_t task_stack[48];
KEPT static void task(void)
{
    for (;;) {
        use_model();
    }
}
#endif

#ifndef MAIN
#define MAIN KEPT
#endif
MAIN int main(void)
{
    set_clock();
#ifndef NO_TICK
    start_tick();
    delay_ms(2);
#endif
    start_uart();
    print("hello\n");
#ifdef SET_UP_FAILS
    error_handler();
#endif
    set_up_model();
#ifdef MASKS_BY_PRIORITY
    SHPR3 = 0xF0u << 24;
    __asm__ volatile("msr basepri, %0" ::"r"(0x50));
#endif
#ifdef TASK
    __asm__ volatile("msr psp, %0; msr control, %1; isb; bx %2" ::"r"(task_stack + 48), "r"(3), "r"(task));
#endif
    start_watchdogs();
    for (;;) {
        use_model();
        use_classifier();
        idle();
    }
}

extern char _sidata[], _sdata[], _edata[], _sbss[], _ebss[], _estack[];

void reset(void)
{
#ifdef VECTORS_AT
    VTOR = VECTORS_AT;
#endif
#ifdef __ARM_FP
    CPACR |= 0xF << 20;
    __asm__ volatile("dsb; isb");
#endif
    for (volatile char *to = _sdata, *from = _sidata; to < _edata;) {
        *to++ = *from++;
    }
    for (volatile char *to = _sbss; to < _ebss;) {
        *to++ = 0;
    }
    main();
}

static void on_tick(void)
{
#ifdef TICK_FAILS
    for (;;) {
    }
#endif
    milliseconds++;
}

/* It leaves VTOR to whoever starts it. */
__attribute__((section(".vectors"), used)) void *const vectors[16] = {
    _estack, reset, error_handler, error_handler, [15] = on_tick,
};
