/* Sums of products of inputs and int8 weights, with SMLAD where the core has it. Nothing need be aligned. */
#ifndef HIL_DOT_PRODUCT_H
#define HIL_DOT_PRODUCT_H

#include "arm_nnsupportfunctions.h"
#include "levels.h"

/* Products of an int16 input and a weight that are sure to fit a 32-bit sum. */
#define HIL_NARROW_SUM_TERMS 256

/* Adds to each of `rows` sums, at most three, the product of the input with the next row of weights. */
HIL_INLINE void hil_dot_rows(int32_t rows, int32_t sums[], const int8_t *input, int32_t offset,
                             const int8_t *weights, int32_t depth)
{
    const int8_t *const end = input + depth;

#ifdef ARM_MATH_DSP
    const uint32_t offsets = PKHBT(offset, offset, 16);

    for (const int8_t *const words_end = input + (depth & ~3); input != words_end; weights += 4) {
        const uint32_t word = arm_nn_read_s8x4_ia(&input);
        const int32_t even = SXTAB16(offsets, word), odd = SXTAB16_RORn(offsets, word, 8);

#pragma GCC unroll 3
        for (int32_t row = 0; row < rows; row++) {
            const uint32_t four = arm_nn_read_s8x4(weights + row * depth);

            sums[row] = SMLAD(SXTB16_RORn(four, 8), odd, SMLAD(SXTB16(four), even, sums[row]));
        }
    }
#endif
    for (; input != end; weights++) {
        const int32_t value = *input++ + offset;

#pragma GCC unroll 3
        for (int32_t row = 0; row < rows; row++) {
            sums[row] += value * weights[row * depth];
        }
    }
}

static inline int32_t hil_dot_s8(const int8_t *input, int32_t offset, const int8_t *weights, int32_t depth)
{
    int32_t sum = 0;

    hil_dot_rows(1, &sum, input, offset, weights, depth);
    return sum;
}

static inline int64_t hil_dot_s16(const int16_t *input, const int8_t *weights, int32_t depth)
{
    int64_t total = 0;

    for (; depth > 0; depth -= HIL_NARROW_SUM_TERMS) {
        int32_t left = depth < HIL_NARROW_SUM_TERMS ? depth : HIL_NARROW_SUM_TERMS, sum = 0;

#ifdef ARM_MATH_DSP
        for (; left >= 4; left -= 4) {
            const uint32_t first = arm_nn_read_q15x2_ia(&input), second = arm_nn_read_q15x2_ia(&input);
            const uint32_t four = arm_nn_read_s8x4_ia(&weights);

            sum = SMLAD(SXTB16(four), PKHBT(first, second, 16), sum);
            sum = SMLAD(SXTB16_RORn(four, 8), PKHTB(second, first, 16), sum);
        }
#endif
        for (; left > 0; left--) {
            sum += *input++ * *weights++;
        }
        total += sum;
    }
    return total;
}

#endif
