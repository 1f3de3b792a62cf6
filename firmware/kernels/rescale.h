/* The last steps of a kernel. They round through CMSIS-NN, so one switch sets the rounding of every kernel.
 */
#ifndef HIL_RESCALE_H
#define HIL_RESCALE_H

#include "arm_nnsupportfunctions.h"
#include "hil_kernels.h"
#include "levels.h"

HIL_INLINE int32_t hil_rescale(int32_t value, hil_rescale_t by)
{
    return arm_nn_requantize(value, by.multiplier, by.shift);
}

HIL_INLINE int32_t hil_larger(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

HIL_INLINE int32_t hil_smaller(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

HIL_INLINE int32_t hil_clamp(int32_t level, cmsis_nn_activation range)
{
    return hil_smaller(hil_larger(level, range.min), range.max);
}

HIL_INLINE int32_t hil_saturate(int32_t width, int32_t level)
{
    return hil_clamp(level, (cmsis_nn_activation){hil_lowest(width), hil_highest(width)});
}

/* For the 64-bit sums of int16 layers. The multiplier keeps 15 bits, and the result rounds once. */
HIL_INLINE int32_t hil_rescale_wide(int64_t sum, hil_rescale_t by)
{
    return (int32_t)(((sum * REDUCE_MULTIPLIER(by.multiplier) >> (14 - by.shift)) + 1) >> 1);
}

HIL_INLINE int64_t hil_bias_of(const hil_bias_t *bias, int32_t channel)
{
    return bias->wide ? bias->wide[channel] : bias->narrow[channel];
}

/* The type of its bias decides how an int16 layer rounds. */
HIL_INLINE int32_t hil_rescale_biased(int64_t sum, const hil_bias_t *bias, int32_t channel, hil_rescale_t by)
{
    sum += hil_bias_of(bias, channel);
    return bias->wide ? hil_rescale_wide(sum, by) : hil_rescale((int32_t)sum, by);
}

#endif
