/* Registers particular to the STM32L4 (RM0351, RM0394), L4+ (RM0432) and G4 (RM0440), which agree in all
 * that is used here. Include stm32.h instead. */
#ifndef HIL_STM32L4_H
#define HIL_STM32L4_H

#include "usart_isr.h"

#define HSI_HZ 16000000u

#define RCC_BASE               0x40021000u
#define RCC_CFGR               REGISTER(RCC_BASE + 0x08u)
#define RCC_PLLCFGR            REGISTER(RCC_BASE + 0x0Cu)
#define RCC_AHB2ENR            REGISTER(RCC_BASE + 0x4Cu)
#define RCC_APB1ENR            REGISTER(RCC_BASE + 0x58u) /* APB1ENR1 in the manuals */
#define RCC_APB1ENR2           REGISTER(RCC_BASE + 0x5Cu)
#define RCC_APB2ENR            REGISTER(RCC_BASE + 0x60u)
#define RCC_CCIPR              REGISTER(RCC_BASE + 0x88u)
#define RCC_CR_HSION           BIT(8)
#define RCC_CR_HSIRDY          BIT(10)
#define RCC_CFGR_PPRE1         (7u << 8)
#define RCC_CFGR_PPRE2         (7u << 11)
#define RCC_PLLCFGR_PLLSRC     (3u << 0)
#define RCC_PLLCFGR_PLLM       (15u << 4) /* the L4 lacks the top bit */
#define RCC_PLLCFGR_PLLN       (127u << 8)
#define RCC_PLLCFGR_PLLREN     BIT(24)
#define RCC_PLLCFGR_PLLR       (3u << 25)
#define RCC_AHB2ENR_GPIOAEN    BIT(0)
#define RCC_APB1ENR_PWREN      BIT(28)
#define RCC_APB1ENR2_LPUART1EN BIT(0)
#define RCC_APB2ENR_USART1EN   BIT(14)
#define RCC_CCIPR_LPUART1SEL   (3u << 10)
enum { SW_HSI = 1, SW_PLL = 3, PLLSRC_HSI = 2, PLLSRC_HSE = 3, LPUART1SEL_HSI = 2 };

#define PWR_CR1        REGISTER(0x40007000u)
#define PWR_CR2        REGISTER(0x40007004u)
#define PWR_SR2        REGISTER(0x40007014u)
#define PWR_CR5        REGISTER(0x40007080u) /* L4+ and G4 */
#define PWR_CR1_VOS    (3u << 9)
#define PWR_CR2_IOSV   BIT(9) /* L4 and L4+ */
#define PWR_SR2_VOSF   BIT(10)
#define PWR_CR5_R1MODE BIT(8)

#define FLASH_ACR         REGISTER(0x40022000u)
#define FLASH_ACR_LATENCY (15u << 0) /* the L4 lacks the top bit */
#define FLASH_ACR_PRFTEN  BIT(8)
#define FLASH_ACR_ICEN    BIT(9)
#define FLASH_ACR_DCEN    BIT(10)
#define FLASH_ACR_ICRST   BIT(11)
#define FLASH_ACR_DCRST   BIT(12)

#define GPIOA_BASE   0x48000000u
#define USART1_BASE  0x40013800u
#define LPUART1_BASE 0x40008000u

#define USART_PRESC(base) REGISTER((base) + 0x2Cu) /* L4+ and G4 */
enum { PRESC_UNDIVIDED = 0, PRESC_HALVED = 1, LPUART_BRR_MAX = 0xFFFFF };

#endif
