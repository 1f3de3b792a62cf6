/* Registers particular to the STM32F1 (RM0008). Include stm32.h instead. */
#ifndef HIL_STM32F1_H
#define HIL_STM32F1_H

#include "usart_sr_dr.h"

#define HSI_HZ 8000000u

#define RCC_BASE             0x40021000u
#define RCC_CFGR             REGISTER(RCC_BASE + 0x04u)
#define RCC_APB2ENR          REGISTER(RCC_BASE + 0x18u)
#define RCC_APB1ENR          REGISTER(RCC_BASE + 0x1Cu)
#define RCC_CR_HSION         BIT(0)
#define RCC_CR_HSIRDY        BIT(1)
#define RCC_CFGR_PPRE1       (7u << 8)
#define RCC_CFGR_PPRE2       (7u << 11)
#define RCC_CFGR_PLLSRC      BIT(16)
#define RCC_CFGR_PLLXTPRE    BIT(17)
#define RCC_CFGR_PLLMUL      (15u << 18)
#define RCC_APB2ENR_AFIOEN   BIT(0)
#define RCC_APB2ENR_IOPAEN   BIT(2)
#define RCC_APB2ENR_USART1EN BIT(14)
enum { SW_HSI = 0, SW_PLL = 2 };

#define FLASH_ACR         REGISTER(0x40022000u)
#define FLASH_ACR_LATENCY (7u << 0)
#define FLASH_ACR_PRFTBE  BIT(4)
#define FLASH_ACR_PRFTBS  BIT(5)

#define AFIO_MAPR              REGISTER(0x40010004u)
#define AFIO_MAPR_USART1_REMAP BIT(2)
#define AFIO_MAPR_USART2_REMAP BIT(3)
#define AFIO_MAPR_USART3_REMAP (3u << 4)

#define GPIOA_BASE      0x40010800u
#define GPIO_CRL(base)  REGISTER((base) + 0x00u)
#define GPIO_CRH(base)  REGISTER((base) + 0x04u)
#define GPIO_BSRR(base) REGISTER((base) + 0x10u)
/* A pin's CNF and MODE bits together. */
enum { PIN_PULLED_INPUT = 0x8, PIN_ALTERNATE_PUSH_PULL_10_MHZ = 0x9 };

#define USART1_BASE 0x40013800u

#endif
