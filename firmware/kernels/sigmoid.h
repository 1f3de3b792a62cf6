/* The int16 logistic function and tanh of the reference kernels, which interpolate in one table.
 *
 * Both take x in units of 1 / (3 * 4096), and give Q0.15. An entry is the logistic function at a multiple of
 * 1/24, in Q0.16. */
#ifndef HIL_SIGMOID_H
#define HIL_SIGMOID_H

#include "arm_nn_tables.h"
#include "hil_kernels.h"

#define HIL_LAST_SIGMOID_ENTRY 255u

/* The table at `position`, of which the low `bits` lie between two entries; `beyond` past its end. */
static inline int32_t hil_interpolate_sigmoid(int32_t position, int32_t bits, int32_t beyond)
{
    const uint32_t distance = (uint32_t)(position < 0 ? -position : position), entry = distance >> bits;

    if (entry >= HIL_LAST_SIGMOID_ENTRY) {
        return beyond;
    }
    const int32_t low = sigmoid_table_uint16[entry], rise = sigmoid_table_uint16[entry + 1] - low;

    return (low << bits) + rise * (int32_t)(distance - (entry << bits));
}

static inline int32_t hil_logistic_q15(int32_t x)
{
    const int32_t one = 1 << 25, half_step = 1 << 9;
    const int32_t positive = hil_interpolate_sigmoid(x, 9, INT16_MAX << 10);

    return (x >= 0 ? positive + half_step : one - positive + half_step - 1) >> 10;
}

/* tanh(x) is 2 logistic(2x) - 1. */
static inline int32_t hil_tanh_q15(int32_t x)
{
    const int32_t half = 1 << 23, half_step = 1 << 7;
    const int32_t positive = hil_interpolate_sigmoid(x, 8, UINT16_MAX << 8) - half;

    return (x >= 0 ? positive + half_step : half_step - 1 - positive) >> 8;
}

static inline int32_t hil_to_sigmoid_units(int32_t level, hil_sigmoid_scale_t scale)
{
    return (level * scale.multiplier + ((1 << scale.right_shift) >> 1)) >> scale.right_shift;
}

#endif
