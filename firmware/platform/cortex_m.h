/* Core registers, named as in the ARMv7-M Architecture Reference Manual (B3.2, B3.3, C1.6, C1.8). */
#ifndef HIL_CORTEX_M_H
#define HIL_CORTEX_M_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define BIT(n)            (1u << (n))

#define SYST_CSR  REGISTER(0xE000E010u)
#define SYST_RVR  REGISTER(0xE000E014u)
#define SYST_CVR  REGISTER(0xE000E018u)
#define SCB_VTOR  REGISTER(0xE000ED08u)
#define SCB_ICSR  REGISTER(0xE000ED04u)
#define SCB_CPACR REGISTER(0xE000ED88u)
#define DHCSR     REGISTER(0xE000EDF0u)
#define DEMCR     REGISTER(0xE000EDFCu)
#define DWT_CTRL  REGISTER(0xE0001000u)
#define DWT_LAR   REGISTER(0xE0001FB0u)

#define SYST_CSR_ENABLE         BIT(0)
#define SYST_CSR_CLKSOURCE      BIT(2)
#define SYST_MAX                0xFFFFFFu
#define SCB_CPACR_CP10_CP11     (0xFu << 20)
#define DHCSR_C_DEBUGEN         BIT(0)
#define DHCSR_C_HALT            BIT(1)
#define DHCSR_DBGKEY            (0xA05Fu << 16)
#define DEMCR_TRCENA            BIT(24)
#define DWT_CTRL_CYCCNTENA      BIT(0)
#define DWT_LAR_KEY             0xC5ACCE55u
#define SCB_ICSR_PENDSTCLR      BIT(25)
#define SYST_CSR_TICKINT        BIT(1)
#define SYST_CSR_COUNTING_WRAPS (SYST_CSR_CLKSOURCE | SYST_CSR_TICKINT | SYST_CSR_ENABLE)
#define SYST_BITS               24

/* A field is named by its mask. Dividing by the mask's lowest bit is a shift. */
#define FIELD(mask, value)    ((uint32_t)(value) * ((mask) & -(mask)))
#define FIELD_OF(mask, value) (((value) & (mask)) / ((mask) & -(mask)))

static inline void replace_bits(volatile uint32_t *reg, uint32_t mask, uint32_t bits)
{
    *reg = (*reg & ~mask) | bits;
}

/* The next instruction sees the effect of every write so far. */
static inline void synchronize(void)
{
    __asm__ volatile("dsb\n\tisb" ::: "memory");
}

#endif
