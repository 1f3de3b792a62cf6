/* Connects the USART or LPUART to its pins on the STM32L4, L4+ and G4. Only usart.c includes this. */
#include "gpio.h"

static void connect_pins(void)
{
    if (BOARD_PINS_ON_VDDIO2) {
        enable_peripheral(&RCC_APB1ENR, RCC_APB1ENR_PWREN);
        PWR_CR2 |= PWR_CR2_IOSV; /* until then, these pins are isolated */
    }
    enable_peripheral(&RCC_AHB2ENR,
                      RCC_AHB2ENR_GPIOAEN << BOARD_TX_PORT | RCC_AHB2ENR_GPIOAEN << BOARD_RX_PORT);
    select_alternate_function(BOARD_TX_PORT, BOARD_TX_PIN, BOARD_TX_FUNCTION);
    select_alternate_function(BOARD_RX_PORT, BOARD_RX_PIN, BOARD_RX_FUNCTION);
}
