/* The board's serial port, polled. */
#include "platform.h"
#include "stm32.h"

#if BOARD_USART == 0 /* its pins are not known, so none is driven */

void usart_start(uint32_t usart_hz, uint32_t baud)
{
    (void)usart_hz;
    (void)baud;
}

int usart_poll(void)
{
    return -1;
}

void usart_put(uint8_t byte)
{
    (void)byte;
}

#else

#if BOARD_USART == 1
#define USART        USART1_BASE
#define USART_ENR    RCC_APB2ENR
#define USART_ENABLE RCC_APB2ENR_USART1EN
#elif BOARD_USART == 2
#define USART        USART2_BASE
#define USART_ENR    RCC_APB1ENR
#define USART_ENABLE RCC_APB1ENR_USART2EN
#else
#define USART        USART3_BASE
#define USART_ENR    RCC_APB1ENR
#define USART_ENABLE RCC_APB1ENR_USART3EN
#endif

/* A poll takes at least 2 bus cycles, and two bytes at 9600 baud on a 90 MHz bus take 187,500. */
#define MAX_POLLS 100000u

/* The family's connect_pins. It pulls RX up: with no adapter wired, a floating pin would receive noise. */
#include "pins.h"

static void await_status(uint32_t flag)
{
    for (uint32_t polls = 0; !(USART_SR(USART) & flag) && polls < MAX_POLLS; polls++) {
    }
}

void usart_start(uint32_t usart_hz, uint32_t baud)
{
    enable_peripheral(&USART_ENR, USART_ENABLE);
    if (USART_CR1(USART) & USART_CR1_UE) {
        await_status(USART_SR_TC); /* the last byte leaves at the old rate */
        USART_CR1(USART) = 0;
    }
    connect_pins();
    /* At 16 samples a bit, mantissa and fraction together are the bus cycles in a bit. */
    USART_BRR(USART) = (usart_hz + baud / 2) / baud;
    USART_CR1(USART) = USART_CR1_UE | USART_CR1_TE | USART_CR1_RE;
}

int usart_poll(void)
{
    const uint32_t status = USART_SR(USART);
    if (!(status & (USART_SR_RXNE | USART_SR_ORE))) {
        return -1;
    }
    /* Reading SR and then DR clears an overrun, which can be set with no byte waiting. */
    const uint8_t byte = (uint8_t)USART_DR(USART);
    return status & USART_SR_RXNE ? byte : -1;
}

void usart_put(uint8_t byte)
{
    await_status(USART_SR_TXE);
    USART_DR(USART) = byte;
}

#endif
