#include "quantize.h"

#include "levels.h"

/* Steps that are out of range whatever the zero point. */
#define FAR_OUT 512

/* From here on every float is a whole number. */
#define ALL_WHOLE    0x1p24f
#define WIDE_FAR_OUT 0x1p33f

static inline int32_t round_to_nearest(float steps, hil_ties_t ties)
{
    if (ties == HIL_TIES_UP) {
        const float raised = steps + 0.5f;
        const int32_t truncated = (int32_t)raised;

        return truncated - (raised < (float)truncated);
    }
    /* Doubling is exact, and an odd number of halves means that the fraction is a half or more. */
    const float doubled = steps + steps;
    const int32_t halves = (int32_t)doubled;
    const int32_t toward_zero = halves / 2;

    if (ties == HIL_TIES_EVEN && toward_zero % 2 == 0 && doubled == (float)halves) {
        return toward_zero;
    }
    return halves - toward_zero;
}

static inline int32_t nearest(float steps, hil_ties_t ties)
{
    /* Converting NaN or a huge value to an integer is undefined, so they are caught while still in float. */
    if (!(__builtin_fabsf(steps) < FAR_OUT)) {
        return steps > 0 ? FAR_OUT : -FAR_OUT;
    }
    return round_to_nearest(steps, ties);
}

static inline int64_t nearest_wide(float steps, hil_ties_t ties)
{
    if (!(__builtin_fabsf(steps) < WIDE_FAR_OUT)) {
        return steps > 0 ? (int64_t)WIDE_FAR_OUT : -(int64_t)WIDE_FAR_OUT;
    }
    return __builtin_fabsf(steps) < ALL_WHOLE ? round_to_nearest(steps, ties) : (int64_t)steps;
}

static inline float steps_of(const hil_quantizer_t *q, int32_t i, float real)
{
    if (q->mean) {
        real -= q->mean[i];
    }
    if (q->deviation) {
        real /= q->deviation[i];
    }
    return real / q->scale;
}

void hil_quantize(const hil_quantizer_t *quantizer, const float *values, int8_t *output)
{
    /* A copy, or each int8 store would force the compiler to load the fields again. */
    const hil_quantizer_t q = *quantizer;

    for (int32_t i = 0; i < q.count; i++) {
        const int32_t level = nearest(steps_of(&q, i, *values++), q.ties) + q.zero_point;

        *output++ = (int8_t)(level < INT8_MIN ? INT8_MIN : level > INT8_MAX ? INT8_MAX : level);
    }
}

void hil_quantize_wide(const hil_quantizer_t *quantizer, const float *values, void *output, int32_t width)
{
    const int32_t low = hil_lowest(width), high = hil_highest(width);

    for (int32_t i = 0; i < quantizer->count; i++) {
        const int64_t level =
            nearest_wide(steps_of(quantizer, i, values[i]), quantizer->ties) + quantizer->zero_point;

        hil_store(width, output, i, level < low ? low : level > high ? high : (int32_t)level);
    }
}
