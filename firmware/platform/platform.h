/* What the chip offers the harness. Reset_Handler sets up memory and the FPU, then calls main. */
#ifndef HIL_PLATFORM_H
#define HIL_PLATFORM_H

#include <stdbool.h>
#include <stdint.h>

#include "cortex_m.h"

typedef struct {
    uint32_t core_hz;
    uint32_t usart_hz;    /* the bus clock of the board's USART */
    uint32_t wait_states; /* as read back from FLASH_ACR, like the two below */
    bool prefetch;
    bool caches;
    bool external; /* false when the external clock did not start */
} clock_state_t;

/* Runs the core at the clock chosen at build time. Every wait is bounded. */
clock_state_t clock_start(void);
/* Drops what the caches hold of code and data, so that the next call runs cold. */
void empty_caches(void);

/* 8N1, no interrupts. May be called again to change the baud rate. */
void usart_start(uint32_t usart_hz, uint32_t baud);
/* The next byte, or -1 when none has arrived. Clears an overrun. */
int usart_poll(void);
void usart_put(uint8_t byte);

void chip_read_uid(uint32_t uid[3]);

/* Keeps a watchdog that the option bytes start from resetting the chip. The host lengthens its period. */
void watchdog_refresh(void);

/* Starts counting from 0. Call before each measurement: a debugger that detaches turns the counter off. */
void cycle_counter_restart(void);

#ifndef __ARM_ARCH_6M__

#define HAS_CYCCNT 1
#define DWT_CYCCNT (*(volatile uint32_t *)0xE0001004u)

static inline uint32_t cycle_count(void)
{
    return DWT_CYCCNT;
}

#else

#define HAS_CYCCNT 0
extern volatile uint32_t hil_systick_wraps;
void SysTick_Handler(void);

/* SysTick counts down through 24 bits, and its interrupt counts the wraps: about 30 cycles in 16.7 million.
 */
static inline uint32_t cycle_count(void)
{
    uint32_t wraps, left;
    do {
        wraps = hil_systick_wraps;
        left = SYST_CVR;
    } while (wraps != hil_systick_wraps);
    return (wraps << SYST_BITS) + (-left & SYST_MAX);
}

#endif

/* Halts the core until the debugger resumes it. From flash, it returns at once when none is attached. */
void halt_for_debugger(void);

/* The stack is the lowest part of RAM, so an overflow faults instead of damaging data. */
uint32_t stack_size(void);
/* The most bytes ever used, from the pattern that start-up paints. */
uint32_t stack_high_water(void);

#endif
