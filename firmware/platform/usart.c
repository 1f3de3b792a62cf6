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

#if BOARD_LPUART
#define USART        LPUART1_BASE
#define USART_ENR    RCC_APB1ENR2
#define USART_ENABLE RCC_APB1ENR2_LPUART1EN
#elif BOARD_USART == 1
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

/* A poll takes at least 2 cycles, and two bytes at 2400 baud take 1.8 million at 216 MHz. */
#define MAX_POLLS 1000000u

/* The family's connect_pins. It pulls RX up: with no adapter wired, a floating pin would receive noise. */
#include "pins.h"

static void await_status(bool (*is_true)(uint32_t base))
{
#ifdef __clang__
#pragma nounroll /* a wait gains nothing from more code */
#endif
    for (uint32_t polls = 0; !is_true(USART) && polls < MAX_POLLS; polls++) {
    }
}

static void set_baud_rate(uint32_t usart_hz, uint32_t baud)
{
#if BOARD_LPUART
    /* It runs on HSI: from a fast bus, the divider for a slow rate would not fit in BRR. */
    replace_bits(&RCC_CCIPR, RCC_CCIPR_LPUART1SEL, FIELD(RCC_CCIPR_LPUART1SEL, LPUART1SEL_HSI));
    const uint32_t divider = (256 * usart_hz + baud / 2) / baud;
    const bool halved = divider > LPUART_BRR_MAX; /* below 3907 baud */
    if (BOARD_USART_HAS_PRESCALER) {
        USART_PRESC(USART) = halved ? PRESC_HALVED : PRESC_UNDIVIDED;
    }
    USART_BRR(USART) = halved ? divider / 2 : divider;
#else
    /* At 16 samples per bit, BRR is the number of bus cycles in a bit. */
    USART_BRR(USART) = (usart_hz + baud / 2) / baud;
#endif
}

void usart_start(uint32_t usart_hz, uint32_t baud)
{
    enable_peripheral(&USART_ENR, USART_ENABLE);
    if (USART_CR1(USART) & USART_CR1_UE) {
        await_status(usart_is_idle); /* the last byte leaves at the old rate */
        USART_CR1(USART) = 0;
    }
    connect_pins();
    set_baud_rate(usart_hz, baud);
    USART_CR1(USART) = USART_CR1_UE | USART_CR1_TE | USART_CR1_RE;
}

int usart_poll(void)
{
    return usart_read(USART);
}

void usart_put(uint8_t byte)
{
    await_status(usart_has_room);
    usart_write(USART, byte);
}

#endif
