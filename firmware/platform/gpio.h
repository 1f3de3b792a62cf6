/* The GPIO ports of every family but the F1. */
#ifndef HIL_GPIO_H
#define HIL_GPIO_H

#include "stm32.h"

#define GPIO_MODER(base) REGISTER((base) + 0x00u)
#define GPIO_PUPDR(base) REGISTER((base) + 0x0Cu)
#define GPIO_AFRL(base)  REGISTER((base) + 0x20u)
#define GPIO_AFRH(base)  REGISTER((base) + 0x24u)
enum { MODER_ALTERNATE = 2, PUPDR_PULL_UP = 1 };

/* Gives a pin to a peripheral, pulled up. The port's clock must be on. */
static inline void select_alternate_function(uint32_t port, uint32_t pin, uint32_t function)
{
    const uint32_t gpio = GPIO_BASE(port), shift = 4 * (pin % 8);
    replace_bits(&GPIO_PUPDR(gpio), 3u << 2 * pin, (uint32_t)PUPDR_PULL_UP << 2 * pin);
    replace_bits(pin < 8 ? &GPIO_AFRL(gpio) : &GPIO_AFRH(gpio), 15u << shift, function << shift);
    replace_bits(&GPIO_MODER(gpio), 3u << 2 * pin, (uint32_t)MODER_ALTERNATE << 2 * pin);
}

#endif
