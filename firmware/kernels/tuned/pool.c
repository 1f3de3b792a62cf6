/* Average and maximum pooling, four channels at a time. */
#include "lanes.h"
#include "rescale.h"

#ifdef __ARM_FEATURE_DSP

/* The part of a window that lies on the image. */
typedef struct {
    int32_t rows;
    int32_t columns;
    int32_t row_step;
    int32_t column_step;
} window_t;

typedef void pool_t(window_t window, const int8_t *corner, int8_t *output);

HIL_INLINE int8_t rounded_quotient(int32_t sum, int32_t count)
{
    return (int8_t)((sum + (sum > 0 ? count / 2 : -(count / 2))) / count);
}

HIL_INLINE void average(window_t window, const int8_t *corner, int8_t *output)
{
    const int32_t count = window.rows * window.columns;
    int32_t even = 0, odd = 0; /* two 16-bit sums in each */

    do {
        const int8_t *at = corner, *const end = corner + window.columns * window.column_step;

        do {
            const uint32_t lanes = hil_load_lanes(at);

            __asm__("sxtab16 %0, %0, %1" : "+r"(even) : "r"(lanes));
            __asm__("sxtab16 %0, %0, %1, ror #8" : "+r"(odd) : "r"(lanes));
        } while ((at += window.column_step) != end);
        corner += window.row_step;
    } while (--window.rows);
    output[0] = rounded_quotient((int16_t)even, count);
    output[1] = rounded_quotient((int16_t)odd, count);
    output[2] = rounded_quotient(even >> 16, count);
    output[3] = rounded_quotient(odd >> 16, count);
}

HIL_INLINE void maximum(window_t window, const int8_t *corner, int8_t *output)
{
    uint32_t largest = hil_in_every_lane(INT8_MIN);

    do {
        const int8_t *at = corner, *const end = corner + window.columns * window.column_step;

        do {
            const uint32_t lanes = hil_load_lanes(at);

            largest = hil_select_lanes(lanes, largest, lanes, largest);
        } while ((at += window.column_step) != end);
        corner += window.row_step;
    } while (--window.rows);
    hil_store_lanes(output, largest);
}

/* Gives the number of a window's taps that lie on the image, and the input under the first of them. */
HIL_INLINE int32_t taps_on_image(const hil_slide_t *axis, int32_t output, int32_t *first)
{
    const int32_t start = output * axis->stride - axis->padding;

    *first = hil_larger(start, 0);
    return hil_smaller(start + axis->taps, axis->inputs) - *first;
}

HIL_INLINE void slide(pool_t *pool, const hil_tuned_pool_t *layer, const int8_t *input, int8_t *output)
{
    const hil_geometry_t g = layer->geometry;
    const int32_t last_group = g.channels - HIL_LANES; /* it may repeat some channels */
    window_t window = {0, 0, g.x.inputs * g.channels, g.channels};
    int8_t *pixel = output;
    int32_t top, left;

    for (int32_t batch = 0; batch < g.batches; batch++, input += g.y.inputs * window.row_step) {
        for (int32_t y = 0; y < g.y.outputs; y++) {
            window.rows = taps_on_image(&g.y, y, &top);
            for (int32_t x = 0; x < g.x.outputs; x++, pixel += g.channels) {
                window.columns = taps_on_image(&g.x, x, &left);
                const int8_t *corner = input + top * window.row_step + left * g.channels;

                for (int32_t channel = 0; channel < last_group; channel += HIL_LANES) {
                    pool(window, corner + channel, pixel + channel);
                }
                pool(window, corner + last_group, pixel + last_group);
            }
        }
    }
    hil_apply_activation(layer->activation, output, (int32_t)(pixel - output));
}

void hil_tuned_average_pool(const hil_tuned_pool_t *layer, const int8_t *input, int8_t *output)
{
    slide(average, layer, input, output);
}

void hil_tuned_max_pool(const hil_tuned_pool_t *layer, const int8_t *input, int8_t *output)
{
    slide(maximum, layer, input, output);
}

#endif
