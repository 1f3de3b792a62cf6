/* The clock and power registers that the STM32F4 and F7 share. The F7's manuals say PWR_CR1 and PWR_CSR1. */
#ifndef HIL_STM32F4_SYSTEM_H
#define HIL_STM32F4_SYSTEM_H

#define HSI_HZ 16000000u

#define RCC_BASE             0x40023800u
#define RCC_PLLCFGR          REGISTER(RCC_BASE + 0x04u)
#define RCC_CFGR             REGISTER(RCC_BASE + 0x08u)
#define RCC_AHB1ENR          REGISTER(RCC_BASE + 0x30u)
#define RCC_APB1ENR          REGISTER(RCC_BASE + 0x40u)
#define RCC_APB2ENR          REGISTER(RCC_BASE + 0x44u)
#define RCC_CR_HSION         BIT(0)
#define RCC_CR_HSIRDY        BIT(1)
#define RCC_PLLCFGR_PLLM     (63u << 0)
#define RCC_PLLCFGR_PLLN     (511u << 6)
#define RCC_PLLCFGR_PLLP     (3u << 16)
#define RCC_PLLCFGR_PLLSRC   BIT(22)
#define RCC_PLLCFGR_PLLQ     (15u << 24)
#define RCC_CFGR_PPRE1       (7u << 10)
#define RCC_CFGR_PPRE2       (7u << 13)
#define RCC_AHB1ENR_GPIOAEN  BIT(0)
#define RCC_APB1ENR_PWREN    BIT(28)
#define RCC_APB2ENR_USART1EN BIT(4)
enum { SW_HSI = 0, SW_PLL = 2 };

#define PWR_CR          REGISTER(0x40007000u)
#define PWR_CSR         REGISTER(0x40007004u)
#define PWR_CR_VOS      (3u << 14) /* only bit 14 on the F407 */
#define PWR_CR_ODEN     BIT(16)
#define PWR_CR_ODSWEN   BIT(17)
#define PWR_CSR_ODRDY   BIT(16)
#define PWR_CSR_ODSWRDY BIT(17)

#define GPIOA_BASE  0x40020000u
#define USART1_BASE 0x40011000u

#endif
