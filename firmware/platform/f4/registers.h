/* Registers particular to the STM32F4 (RM0090). Include stm32.h instead. */
#ifndef HIL_STM32F4_H
#define HIL_STM32F4_H

#define HSI_HZ   16000000u
#define UID_BASE 0x1FFF7A10u

#define RCC_BASE             0x40023800u
#define RCC_PLLCFGR          REGISTER(RCC_BASE + 0x04u)
#define RCC_CFGR             REGISTER(RCC_BASE + 0x08u)
#define RCC_AHB1ENR          REGISTER(RCC_BASE + 0x30u)
#define RCC_APB1ENR          REGISTER(RCC_BASE + 0x40u)
#define RCC_APB2ENR          REGISTER(RCC_BASE + 0x44u)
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

#define PWR_CR          REGISTER(0x40007000u)
#define PWR_CSR         REGISTER(0x40007004u)
#define PWR_CR_VOS      (3u << 14) /* only bit 14 on the F407 */
#define PWR_CR_ODEN     BIT(16)
#define PWR_CR_ODSWEN   BIT(17)
#define PWR_CSR_ODRDY   BIT(16)
#define PWR_CSR_ODSWRDY BIT(17)

#define FLASH_ACR         REGISTER(0x40023C00u)
#define FLASH_ACR_LATENCY (7u << 0) /* some parts have a fourth bit, needed only below 2.4 V */
#define FLASH_ACR_PRFTEN  BIT(8)
#define FLASH_ACR_ICEN    BIT(9)
#define FLASH_ACR_DCEN    BIT(10)
#define FLASH_ACR_ICRST   BIT(11)
#define FLASH_ACR_DCRST   BIT(12)

#define GPIOA_BASE       0x40020000u
#define GPIO_MODER(base) REGISTER((base) + 0x00u)
#define GPIO_PUPDR(base) REGISTER((base) + 0x0Cu)
#define GPIO_AFRL(base)  REGISTER((base) + 0x20u)
#define GPIO_AFRH(base)  REGISTER((base) + 0x24u)
enum { MODER_ALTERNATE = 2, PUPDR_PULL_UP = 1, AF_USART1_TO_3 = 7 };

#define USART1_BASE 0x40011000u

#endif
