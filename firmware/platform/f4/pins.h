/* Connects the USART to its pins on the STM32F4 and F7. Only usart.c includes this. */
#include "gpio.h"

enum { AF_USART1_TO_3 = 7 };

static void connect_pins(void)
{
    enable_peripheral(&RCC_AHB1ENR,
                      RCC_AHB1ENR_GPIOAEN << BOARD_TX_PORT | RCC_AHB1ENR_GPIOAEN << BOARD_RX_PORT);
    select_alternate_function(BOARD_TX_PORT, BOARD_TX_PIN, AF_USART1_TO_3);
    select_alternate_function(BOARD_RX_PORT, BOARD_RX_PIN, AF_USART1_TO_3);
}
