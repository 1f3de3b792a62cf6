/* What a kernel for `hil bench` is written against. docs/timing.md has the rules. */
#ifndef HIL_BENCH_H
#define HIL_BENCH_H

#include <stdint.h>

#include "arm_nnsupportfunctions.h"
#include "cmsis_nn_compat.h"

/* For each output o, with the weights of row o:
 *
 *     sum       = bias[o] + the sum over i of (input[i] + input_offset) * weights[o * inputs + i]
 *     output[o] = clamp(arm_nn_requantize(sum, multipliers[o], shifts[o]) + output_offset, lowest, highest)
 *
 * Every field is a word, which is easy to read from assembly. */
typedef struct {
    const int8_t *weights;
    const int32_t *bias;
    const int32_t *multipliers;
    const int32_t *shifts;
    int32_t inputs;
    int32_t outputs;
    int32_t input_offset;
    int32_t output_offset;
    int32_t lowest;
    int32_t highest;
    void *scratch; /* 4 bytes per input, aligned to a word */
} hil_dense_t;

typedef void hil_dense_kernel_t(const hil_dense_t *layer, const int8_t *input, int8_t *output);
typedef int32_t hil_dot_kernel_t(const int8_t *a, const int8_t *b, int32_t length);

/* The finished sum of output `o`, as an int8. It rounds as --rounding says. */
static inline int8_t hil_dense_output(const hil_dense_t *layer, int32_t o, int32_t sum)
{
    const int32_t level =
        arm_nn_requantize(sum, layer->multipliers[o], layer->shifts[o]) + layer->output_offset;
    return (int8_t)CLAMP(level, layer->highest, layer->lowest);
}

#endif
