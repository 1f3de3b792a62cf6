/* Registers particular to the STM32F4 (RM0090). Include stm32.h instead. */
#ifndef HIL_STM32F4_H
#define HIL_STM32F4_H

#include "system.h"
#include "usart_sr_dr.h"

#define FLASH_ACR         REGISTER(0x40023C00u)
#define FLASH_ACR_LATENCY (7u << 0) /* some parts have a fourth bit, needed only below 2.4 V */
#define FLASH_ACR_PRFTEN  BIT(8)
#define FLASH_ACR_ICEN    BIT(9)
#define FLASH_ACR_DCEN    BIT(10)
#define FLASH_ACR_ICRST   BIT(11)
#define FLASH_ACR_DCRST   BIT(12)

#endif
