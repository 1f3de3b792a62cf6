/* The peripheral registers that the families share, named as in the reference manuals. */
#ifndef HIL_STM32_H
#define HIL_STM32_H

#include "board_config.h"
#include "cortex_m.h"
#include "registers.h" /* from the family's folder */

#define RCC_CR        REGISTER(RCC_BASE + 0x00u)
#define RCC_CR_HSION  BIT(0)
#define RCC_CR_HSIRDY BIT(1)
#define RCC_CR_HSEON  BIT(16)
#define RCC_CR_HSERDY BIT(17)
#define RCC_CR_HSEBYP BIT(18)
#define RCC_CR_PLLON  BIT(24)
#define RCC_CR_PLLRDY BIT(25)

#define RCC_CFGR_SW   (3u << 0)
#define RCC_CFGR_SWS  (3u << 2)
#define RCC_CFGR_HPRE (15u << 4)
enum { SW_HSI = 0, SW_PLL = 2 };

#define RCC_APB1ENR_USART2EN BIT(17)
#define RCC_APB1ENR_USART3EN BIT(18)

#define USART2_BASE     0x40004400u
#define USART3_BASE     0x40004800u
#define USART_SR(base)  REGISTER((base) + 0x00u)
#define USART_DR(base)  REGISTER((base) + 0x04u)
#define USART_BRR(base) REGISTER((base) + 0x08u)
#define USART_CR1(base) REGISTER((base) + 0x0Cu)
#define USART_SR_ORE    BIT(3)
#define USART_SR_RXNE   BIT(5)
#define USART_SR_TC     BIT(6)
#define USART_SR_TXE    BIT(7)
#define USART_CR1_RE    BIT(2)
#define USART_CR1_TE    BIT(3)
#define USART_CR1_UE    BIT(13)

/* Ports count from 0 for A. */
#define GPIO_BASE(port) (GPIOA_BASE + 0x400u * (port))

#define DBGMCU_IDCODE        REGISTER(0xE0042000u)
#define DBGMCU_CR            REGISTER(0xE0042004u)
#define DBGMCU_IDCODE_DEV_ID (0xFFFu << 0)
#define DBGMCU_IDCODE_REV_ID (0xFFFFu << 16)

/* On F4 the clock arrives two bus cycles after its enable bit; reading back takes that long. */
static inline void enable_peripheral(volatile uint32_t *enable_register, uint32_t bits)
{
    *enable_register |= bits;
    (void)*enable_register;
}

#endif
