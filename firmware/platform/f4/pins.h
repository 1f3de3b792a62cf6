/* Connects the USART to its pins on the STM32F4. Only usart.c includes this. */

static void configure_pin(uint32_t port, uint32_t pin)
{
    const uint32_t gpio = GPIO_BASE(port), shift = 4 * (pin % 8);
    enable_peripheral(&RCC_AHB1ENR, RCC_AHB1ENR_GPIOAEN << port);
    replace_bits(&GPIO_PUPDR(gpio), 3u << 2 * pin, (uint32_t)PUPDR_PULL_UP << 2 * pin);
    replace_bits(pin < 8 ? &GPIO_AFRL(gpio) : &GPIO_AFRH(gpio), 15u << shift,
                 (uint32_t)AF_USART1_TO_3 << shift);
    replace_bits(&GPIO_MODER(gpio), 3u << 2 * pin, (uint32_t)MODER_ALTERNATE << 2 * pin);
}

static void connect_pins(void)
{
    configure_pin(BOARD_TX_PORT, BOARD_TX_PIN);
    configure_pin(BOARD_RX_PORT, BOARD_RX_PIN);
}
