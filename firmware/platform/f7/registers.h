/* Registers particular to the STM32F7 (RM0385, RM0410) and its Cortex-M7. Include stm32.h instead. */
#ifndef HIL_STM32F7_H
#define HIL_STM32F7_H

#include "../f4/system.h"
#include "usart_isr.h"

#define FLASH_ACR         REGISTER(0x40023C00u)
#define FLASH_ACR_LATENCY (15u << 0)

/* The caches (ARMv7-M Architecture Reference Manual, B2.2.7 and B4.8). */
#define SCB_CCR                  REGISTER(0xE000ED14u)
#define SCB_CCSIDR               REGISTER(0xE000ED80u)
#define SCB_CSSELR               REGISTER(0xE000ED84u)
#define SCB_ICIALLU              REGISTER(0xE000EF50u)
#define SCB_DCISW                REGISTER(0xE000EF60u)
#define SCB_DCCISW               REGISTER(0xE000EF74u)
#define SCB_CCR_DC               BIT(16)
#define SCB_CCR_IC               BIT(17)
#define SCB_CCSIDR_ASSOCIATIVITY (0x3FFu << 3)
#define SCB_CCSIDR_NUMSETS       (0x7FFFu << 13)
#define SCB_DCISW_SET            (0x1FFu << 5)
#define SCB_DCISW_WAY            (3u << 30)
enum { CSSELR_DATA_CACHE = 0 };

#endif
