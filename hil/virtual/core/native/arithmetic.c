/* The instructions whose time depends on their operands. */
#include "core.h"

static int top_bit(uint32_t value)
{
    return 31 - __builtin_clz(value);
}

static uint32_t magnitude(uint32_t value)
{
    return (int32_t)value < 0 ? -value : value;
}

/* Four bits of the quotient a cycle. */
uint32_t divide_cycles(uint32_t dividend, uint32_t divisor, bool is_signed)
{
    if (dividend == 0 || divisor == 0) {
        return 2;
    }
    int distance = 0;
    if (is_signed) {
        bool negative_divisor = (int32_t)divisor < 0;
        dividend = magnitude(dividend);
        divisor = magnitude(divisor);
        /* The ones' complement of a negative power of two is a bit shorter than its magnitude. */
        distance = negative_divisor ? ((divisor & (divisor - 1)) == 0) - (dividend == 0x80000000u) : 0;
    }
    distance += top_bit(dividend) - top_bit(divisor);
    return distance < 0 ? 3 : 5 + (uint32_t)distance / 4;
}

enum halves { ZERO, LOW, HIGH, FULL };

static enum halves halves_of(uint32_t value)
{
    return (value & 0xFFFF ? LOW : ZERO) | (value >> 16 ? HIGH : ZERO);
}

/* The Cortex-M3 multiplies 16-bit halves and leaves out those that are zero. */
uint32_t long_multiply_cycles(uint32_t a, uint32_t b, uint32_t flags)
{
    static const uint8_t multiply[4][4] = {{3, 3, 3, 3}, {3, 3, 4, 4}, {3, 4, 3, 4}, {3, 4, 4, 5}};
    static const uint8_t accumulate[4][4] = {{3, 3, 3, 3}, {3, 3, 5, 5}, {3, 5, 5, 6}, {3, 5, 6, 7}};
    enum halves of_a = halves_of(a), of_b = halves_of(b);
    bool corrects_sign = of_a == LOW ? (int32_t)b < 0 : of_a != ZERO && of_b == HIGH && (int32_t)(a | b) < 0;
    return (flags & ACCUMULATES ? accumulate : multiply)[of_a][of_b] + ((flags & SIGNED) && corrects_sign);
}
