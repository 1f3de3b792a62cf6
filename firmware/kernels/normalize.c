/* LOG_SOFTMAX and L2_NORMALIZATION along the last axis, in the fixed point of the reference kernels, where
 * every step rounds. Qm has m integer bits, and a product's integer bits are the sum of its factors'. */
#include "rescale.h"

#define Q0(real) ((int32_t)((real) * 2147483648.0 + 0.5))

#define SQRT_HALF     0.70710678118654752
#define FOURTH_ROOT_2 1.18920711500272107
#define LN_2          0.69314718055994531

#define DIFFERENCE_BITS  5  /* integer bits of a value's distance from the largest, and of a logarithm */
#define SUM_BITS         12 /* of the sum of exponentials */
#define LOG_OUTPUT_BITS  4
#define EXPONENT_BITS    6
#define UNIT_OUTPUT_BITS 7 /* fraction bits of a normalized value */

HIL_INLINE int32_t times(int32_t a, int32_t b)
{
    return arm_nn_doubling_high_mult(a, b);
}

HIL_INLINE int32_t shift_right(int32_t value, int32_t bits)
{
    return arm_nn_divide_by_power_of_two(value, bits);
}

HIL_INLINE int32_t shift_left(int32_t value, int32_t bits)
{
    return arm_nn_mult_by_power_of_two(value, bits);
}

/* ln(1 + something small), as a ratio of polynomials. `fraction` is Q0, near the fourth root of a half. */
static int32_t log_of_fraction(int32_t fraction)
{
    const int32_t centre = Q0(1 / FOURTH_ROOT_2);
    const int32_t mean = (int32_t)(((int64_t)fraction + centre + 1) >> 1), gap = 2 * (fraction - centre);
    const int32_t square = times(gap, gap);
    const int32_t numerator =
        times(gap, fraction) + times(times(gap, square), Q0(11.0 / 240 * FOURTH_ROOT_2));
    const int32_t series =
        Q0(2 / FOURTH_ROOT_2 - FOURTH_ROOT_2) + gap + times(Q0(FOURTH_ROOT_2 / 20), square);
    const int32_t denominator_less_one = times(mean, series) + times(Q0(FOURTH_ROOT_2 / 4), gap);

    return times(shift_right(numerator, EXPONENT_BITS),
                 arm_nn_one_over_one_plus_x_for_x_in_0_1(denominator_less_one));
}

/* From a Q12 of at least 1 to Q5. Of two ways to split off a power of the root of 2, the nearer is taken. */
static int32_t logarithm(int32_t sum)
{
    const int32_t one = 1 << (31 - EXPONENT_BITS), quarter = one / 4;
    const int32_t zeros = __builtin_clz((uint32_t)sum);
    const int32_t headroom = __builtin_clz((uint32_t)times(sum, Q0(SQRT_HALF))) - 1;
    const int32_t fraction = hil_smaller(shift_left(times(shift_left(sum, zeros - 1), Q0(SQRT_HALF)), 1),
                                         shift_left(sum, headroom));
    const int32_t exponent =
        hil_larger((SUM_BITS - zeros) * one + quarter, (SUM_BITS - headroom) * one - quarter);

    return shift_left(times(exponent, Q0(LN_2)) + log_of_fraction(fraction), EXPONENT_BITS - DIFFERENCE_BITS);
}

void hil_log_softmax(const hil_log_softmax_params_t *params, const int8_t *input, int32_t rows, int32_t size,
                     int8_t *output)
{
    for (; rows > 0; rows--, input += size) {
        int32_t largest = INT8_MIN, sum = 0;

        for (int32_t i = 0; i < size; i++) {
            largest = hil_larger(largest, input[i]);
        }
        for (int32_t i = 0; i < size; i++) {
            if (input[i] - largest >= params->least_difference) {
                const int32_t difference = hil_rescale(input[i] - largest, params->to_fixed_point);

                sum += shift_right(arm_nn_exp_on_negative_values(difference), SUM_BITS);
            }
        }
        const int32_t log_of_sum = logarithm(sum);
        /* At or below this distance from the largest value, the result would overflow. */
        const int32_t too_low =
            hil_larger(params->least_difference - 1, hil_rescale(log_of_sum + INT32_MIN, params->to_levels));

        for (int32_t i = 0; i < size; i++) {
            int32_t level = INT8_MIN;

            if (input[i] - largest > too_low) {
                const int32_t result = hil_rescale(input[i] - largest, params->to_fixed_point) - log_of_sum;

                level = shift_right(result, 31 - DIFFERENCE_BITS - LOG_OUTPUT_BITS) + INT8_MAX;
            }
            *output++ = (int8_t)hil_saturate(1, level);
        }
    }
}

/* Five steps of Newton's method in Q3, on the value brought between 2^27 and 2^29 by a power of four. */
static hil_rescale_t inverse_square_root(int32_t value)
{
    const int32_t one = 1 << 28;

    if (value <= 1) {
        return (hil_rescale_t){INT32_MAX, 0};
    }
    const int32_t pairs = (__builtin_clz((uint32_t)value) - 1) / 2 - 1;
    const int32_t half = shift_right((pairs < 0 ? value / 4 : value << 2 * pairs) >> 1, 1);
    int32_t root = one;

    for (int32_t step = 0; step < 5; step++) {
        const int32_t cube = shift_left(times(times(root, root), root), 6);

        root = shift_left(times(one + one / 2, root) - times(half, cube), 3);
    }
    root = times(root, Q0(SQRT_HALF));
    const int32_t shift = pairs - 11;

    return shift > 0 ? (hil_rescale_t){root << shift, 0} : (hil_rescale_t){root, shift};
}

void hil_l2_normalize(int32_t input_offset, const int8_t *input, int32_t rows, int32_t size, int8_t *output)
{
    for (; rows > 0; rows--, input += size) {
        int32_t squares = 0;

        for (int32_t i = 0; i < size; i++) {
            squares += (input[i] + input_offset) * (input[i] + input_offset);
        }
        hil_rescale_t by = inverse_square_root(squares);

        by.shift += UNIT_OUTPUT_BITS;
        for (int32_t i = 0; i < size; i++) {
            *output++ = (int8_t)hil_saturate(1, hil_rescale(input[i] + input_offset, by));
        }
    }
}
