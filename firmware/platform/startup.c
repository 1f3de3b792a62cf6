/* From reset to main, and the stack. The hil_ symbols come from image.ld. */
#include <string.h>

#include "board_config.h"
#include "cortex_m.h"
#include "platform.h"

#define STACK_PAINT 0xC5ACCE55u

extern uint32_t hil_stack_bottom[], hil_stack_top[], hil_ram_end[], hil_vector_copy[];
extern uint32_t hil_progress_start[], hil_state_start[];
extern uint8_t hil_data_load[], hil_data_start[], hil_data_end[], hil_bss_start[], hil_bss_end[];
extern const uint8_t hil_image_end[];

int main(void);
void Reset_Handler(void);

/* The debugger reads the fault from the registers. After an overflow there is no stack to push on. */
__attribute__((naked)) static void Fault_Handler(void)
{
    __asm__ volatile("b .");
}

#if HAS_CYCCNT
#define SysTick_Handler Fault_Handler
#endif

typedef void (*handler_t)(void);

/* No peripheral's interrupt is ever enabled, so the table ends with the core's own exceptions. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *initial_sp;
    handler_t reset;
    handler_t nmi_to_usage_fault[5];
    uint8_t mark[8]; /* reserved words 7 to 9 mark an image as hil's, up to `end` */
    const uint8_t *end;
    uint32_t reserved;
    handler_t svcall_to_systick[5];
} vectors = {
    .initial_sp = hil_stack_top,
    .reset = Reset_Handler,
    .nmi_to_usage_fault = {Fault_Handler, Fault_Handler, Fault_Handler, Fault_Handler, Fault_Handler},
    .mark = {'h', 'i', 'l', '-', 'i', 'm', 'g', '1'},
    .end = hil_image_end,
    .svcall_to_systick = {Fault_Handler, Fault_Handler, 0, Fault_Handler, SysTick_Handler},
};

/* Volatile, so that the loop does not become a call whose own frame would be painted over. */
static void paint_stack(void)
{
    uint32_t *sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    for (volatile uint32_t *word = hil_stack_bottom; word < sp; word++) {
        *word = STACK_PAINT;
    }
}

#if BOARD_CODE_IN_RAM
/* RAM with ECC or parity must be written by whole words before any part of a word is read or written. */
static void clear_words(volatile uint32_t *word, const uint32_t *end)
{
    while (word < end) {
        *word++ = 0;
    }
}
#endif

void Reset_Handler(void)
{
#ifdef __ARM_FP
    SCB_CPACR |= SCB_CPACR_CP10_CP11;
    synchronize();
#endif
#if BOARD_CODE_IN_RAM
    clear_words(hil_stack_top, hil_progress_start); /* the host clears the progress, and reads it later */
    clear_words(hil_state_start, hil_ram_end);
#endif
#if BOARD_HAS_VTOR
    SCB_VTOR = (uint32_t)&vectors;
#else
    memcpy(hil_vector_copy, &vectors, sizeof vectors); /* the host has mapped that address to 0 */
#endif
    synchronize();
    paint_stack();
    memcpy(hil_data_start, hil_data_load, (uintptr_t)hil_data_end - (uintptr_t)hil_data_start);
    memset(hil_bss_start, 0, (uintptr_t)hil_bss_end - (uintptr_t)hil_bss_start);
    main();
    for (;;) {
    }
}

uint32_t stack_size(void)
{
    return (uintptr_t)hil_stack_top - (uintptr_t)hil_stack_bottom;
}

uint32_t stack_high_water(void)
{
    const volatile uint32_t *word = hil_stack_bottom;
    while (word < hil_stack_top && *word == STACK_PAINT) {
        word++;
    }
    return (uintptr_t)hil_stack_top - (uintptr_t)word;
}
