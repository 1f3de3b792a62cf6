/* The peripheral registers that the families share, named as in the reference manuals. */
#ifndef HIL_STM32_H
#define HIL_STM32_H

#include <stdbool.h>

#include "board_config.h"
#include "cortex_m.h"
#include "registers.h" /* from the family's folder */

#define RCC_CR        REGISTER(RCC_BASE + 0x00u)
#define RCC_CR_HSEON  BIT(16)
#define RCC_CR_HSERDY BIT(17)
#define RCC_CR_HSEBYP BIT(18)
#define RCC_CR_PLLON  BIT(24)
#define RCC_CR_PLLRDY BIT(25)

#define RCC_CFGR_SW   (3u << 0)
#define RCC_CFGR_SWS  (3u << 2)
#define RCC_CFGR_HPRE (15u << 4)
enum { HPRE_HALVED = 8 };

#define RCC_APB1ENR_USART2EN BIT(17)
#define RCC_APB1ENR_USART3EN BIT(18)

#define USART2_BASE 0x40004400u
#define USART3_BASE 0x40004800u

/* Ports count from 0 for A. */
#define GPIO_BASE(port) (GPIOA_BASE + 0x400u * (port))

#define DBGMCU_IDCODE        REGISTER(0xE0042000u)
#define DBGMCU_IDCODE_DEV_ID (0xFFFu << 0)
#define DBGMCU_IDCODE_REV_ID (0xFFFFu << 16)

/* On F4 the clock arrives two bus cycles after its enable bit; reading back takes that long. */
static inline void enable_peripheral(volatile uint32_t *enable_register, uint32_t bits)
{
    *enable_register |= bits;
    (void)*enable_register;
}

#endif
