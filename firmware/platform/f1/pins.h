/* Connects the USART to its pins on the STM32F1. Only usart.c includes this. */

#if BOARD_USART == 1
#define USART_REMAP AFIO_MAPR_USART1_REMAP
#elif BOARD_USART == 2
#define USART_REMAP AFIO_MAPR_USART2_REMAP
#else
#define USART_REMAP AFIO_MAPR_USART3_REMAP
#endif

static void configure_pin(uint32_t port, uint32_t pin, uint32_t configuration)
{
    const uint32_t gpio = GPIO_BASE(port), shift = 4 * (pin % 8);
    enable_peripheral(&RCC_APB2ENR, RCC_APB2ENR_IOPAEN << port);
    GPIO_BSRR(gpio) = BIT(pin); /* an input's output bit chooses between pulling up and down */
    replace_bits(pin < 8 ? &GPIO_CRL(gpio) : &GPIO_CRH(gpio), 15u << shift, configuration << shift);
}

static void connect_pins(void)
{
    if (BOARD_USART_REMAP != 0) {
        enable_peripheral(&RCC_APB2ENR, RCC_APB2ENR_AFIOEN);
        /* Not read first: SWJ_CFG reads as anything, and writing that back could turn SWD off. */
        AFIO_MAPR = FIELD(USART_REMAP, BOARD_USART_REMAP);
    }
    configure_pin(BOARD_TX_PORT, BOARD_TX_PIN, PIN_ALTERNATE_PUSH_PULL_10_MHZ);
    configure_pin(BOARD_RX_PORT, BOARD_RX_PIN, PIN_PULLED_INPUT);
}
