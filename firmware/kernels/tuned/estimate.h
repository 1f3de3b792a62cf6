/* An estimate in fixed point that settles an output level unless it lies near the boundary between two.
 *
 * Its constant term includes a half, so that a shift rounds, and a margin that is greater than its error. If
 * its fraction is then twice the margin or more, the exact formula gives the same level. */
#ifndef HIL_ESTIMATE_H
#define HIL_ESTIMATE_H

#include <stdbool.h>
#include <stdint.h>

/* `margin` is a power of two. */
static inline bool hil_is_settled(int32_t estimate, int32_t fraction_bits, int32_t margin)
{
    return __builtin_expect((estimate & ((1 << fraction_bits) - 2 * margin)) != 0, true);
}

static inline int8_t hil_to_int8(int32_t level)
{
#ifdef __ARM_FEATURE_SAT
    return (int8_t)__builtin_arm_ssat(level, 8);
#else
    return (int8_t)(level < INT8_MIN ? INT8_MIN : level > INT8_MAX ? INT8_MAX : level);
#endif
}

#endif
