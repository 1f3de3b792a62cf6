/* The cycle counter, halting, the watchdog, and the chip's identity. */
#include "board_config.h"
#include "cortex_m.h"
#include "platform.h"

#define IWDG_KR         REGISTER(BOARD_WATCHDOG_BASE)
#define IWDG_KR_REFRESH 0xAAAAu

#if HAS_CYCCNT

void cycle_counter_restart(void)
{
    DEMCR |= DEMCR_TRCENA; /* first: until then the DWT ignores writes */
#if BOARD_HAS_DWT_LOCK
    DWT_LAR = DWT_LAR_KEY;
#endif
    DWT_CTRL |= DWT_CTRL_CYCCNTENA;
    DWT_CYCCNT = 0;
}

#else

__attribute__((section(".noinit.state"))) volatile uint32_t hil_systick_wraps;

void SysTick_Handler(void)
{
    hil_systick_wraps++;
}

void cycle_counter_restart(void)
{
    SYST_CSR = 0;
    SCB_ICSR = SCB_ICSR_PENDSTCLR;
    SYST_RVR = SYST_MAX;
    SYST_CVR = 0;
    hil_systick_wraps = 0;
    SYST_CSR = SYST_CSR_COUNTING_WRAPS;
    __asm__ volatile("cpsie i" ::: "memory");
}

#endif

void halt_for_debugger(void)
{
#if BOARD_CODE_IN_RAM
    /* A Cortex-M0 cannot reach DHCSR, and an image in RAM always has a debugger, which steps over this. */
    __asm__ volatile("dsb\n.global hil_halt\nhil_halt: bkpt 0" ::: "memory");
#else
    /* The core cannot set C_DEBUGEN, so without a debugger this write does nothing. DHCSR is not read to
     * find out, because a read clears the sticky bit by which the host learns of a reset. */
    __asm__ volatile("dsb" ::: "memory");
    DHCSR = DHCSR_DBGKEY | DHCSR_C_DEBUGEN | DHCSR_C_HALT;
    synchronize();
#endif
}

void watchdog_refresh(void)
{
    IWDG_KR = IWDG_KR_REFRESH;
}

/* By words, since the H5 faults on anything smaller. */
void chip_read_uid(uint32_t uid[3])
{
    static const uint32_t addresses[3] = {BOARD_UID_ADDRESSES};
    for (uint32_t i = 0; i < 3; i++) {
        uid[i] = REGISTER(addresses[i]);
    }
}
