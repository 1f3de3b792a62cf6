/* Input quantization in integers, on any core: one multiplication in place of two divisions. The float32
 * formula decides only near a boundary between levels, and for NaN, infinities and huge values. */
#include <stddef.h>

#include "estimate.h"
#include "tuned.h"

/* As in hil/model/operators/tuned/quantize.py, which bounds the error. */
#define FRACTION_BITS 12
#define MARGIN        4

#define EXPONENT_BITS 8
#define MANTISSA_BITS 23
#define LEADING_ONE   0x80000000u
#define LEAST_SHIFT   2 /* which leaves room to add the offset */

typedef uint32_t float_bits_t __attribute__((may_alias));

typedef struct {
    const float_bits_t *value;
    int8_t *output;
    const int32_t *gain;
} position_t;

/* For a shift from 0 to 255. C leaves one of 32 or more undefined, and the instruction gives 0. */
static inline uint32_t shift_right(uint32_t value, int32_t shift)
{
#ifdef __thumb2__
    __asm__("lsr %0, %0, %1" : "+r"(value) : "r"(shift));
    return value;
#else
    return shift < 32 ? value >> shift : 0;
#endif
}

/* Goes on from `at` to `end`, and passes over the first value that needs the exact formula. With no call in
 * it, the loop keeps everything in registers. Returns whether it stopped after such a value. */
__attribute__((noinline)) static bool estimate_levels(position_t *at, const int8_t *end, const int32_t *gains,
                                                      const int32_t *gains_end)
{
    const float_bits_t *value = at->value;
    const int32_t *gain = at->gain;
    int8_t *output = at->output;

    do {
        const uint32_t bits = *value++, mantissa = (uint32_t)gain[HIL_GAIN_MANTISSA];
        const int32_t shift = gain[HIL_GAIN_SHIFT] - (uint8_t)(bits >> MANTISSA_BITS);
        const int32_t offset = gain[HIL_GAIN_OFFSET], sign = (int32_t)bits >> 31;
        const uint32_t product = (uint32_t)((uint64_t)(bits << EXPONENT_BITS | LEADING_ONE) * mantissa >> 32);

        gain += HIL_GAIN_FIELDS;
        gain = gain == gains_end ? gains : gain;
        if (__builtin_expect(shift >= LEAST_SHIFT, true)) {
            const int32_t estimate = offset - sign + ((int32_t)shift_right(product, shift) ^ sign);

            if (hil_is_settled(estimate, FRACTION_BITS, MARGIN)) {
                *output++ = hil_to_int8(estimate >> FRACTION_BITS);
                continue;
            }
        }
        *at = (position_t){value, output + 1, gain};
        return true;
    } while (output != end);
    return false;
}

void hil_tuned_quantize(const hil_quantizer_t *quantizer, const float *values, int8_t *output,
                        const int32_t *gains, int32_t period)
{
    const int8_t *const end = output + quantizer->count;
    position_t at = {(const float_bits_t *)values, output, gains};

    while (at.output != end && estimate_levels(&at, end, gains, gains + period * HIL_GAIN_FIELDS)) {
        const ptrdiff_t index = at.output - 1 - output;
        hil_quantizer_t one = *quantizer;

        one.count = 1;
        one.mean = one.mean ? one.mean + index : NULL;
        one.deviation = one.deviation ? one.deviation + index : NULL;
        hil_quantize(&one, values + index, output + index);
    }
}
