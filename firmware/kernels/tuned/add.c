/* ADD and SUB, with or without broadcasting, on any core. The reference rescales three times for each output.
 * Two multiplications give the same level for about 99 outputs in 100, and show which those are. */
#include "estimate.h"
#include "lanes.h"
#include "rescale.h"

/* As in hil/model/operators/tuned/add.py, which bounds the error. */
#define FRACTION_BITS 16
#define MARGIN        256

__attribute__((noinline)) static int8_t exact_sum(const hil_tuned_add_t *layer, int32_t a, int32_t b)
{
    const hil_binary_params_t *p = &layer->exact;
    const int32_t first = hil_rescale((a + p->first_offset) * (1 << p->left_shift), p->first);
    const int32_t second = hil_rescale((b + p->second_offset) * (1 << p->left_shift), p->second);

    return hil_to_int8(hil_rescale(first + layer->second_sign * second, p->result) + p->output_offset);
}

/* Stops at the first output that needs the exact formula, and gives the number that are left. With no call in
 * it, the loop keeps everything in registers. */
__attribute__((noinline)) static int32_t estimate_sums(const hil_tuned_add_t *layer, const hil_axis_t *along,
                                                       const int8_t *first, const int8_t *second,
                                                       int8_t *output, int32_t count)
{
    const int32_t first_gain = layer->first_gain, second_gain = layer->second_gain, offset = layer->offset;
    const int32_t first_step = along->first_step, second_step = along->second_step;
    int8_t *const end = output + count;

    do {
        const int32_t estimate = *first * first_gain + *second * second_gain + offset;

        if (!hil_is_settled(estimate, FRACTION_BITS, MARGIN)) {
            break;
        }
        *output++ = hil_to_int8(estimate >> FRACTION_BITS);
        first += first_step;
        second += second_step;
    } while (output != end);
    return (int32_t)(end - output);
}

void hil_tuned_add(const hil_tuned_add_t *layer, const hil_loop_t *loop, const int8_t *first,
                   const int8_t *second, int8_t *output)
{
    const hil_axis_t along = loop->row;

    for (int32_t row = 0; row < loop->rows; row++) {
        const hil_offsets_t start = hil_row_start(loop, row);
        const int8_t *const a = first + start.first, *const b = second + start.second;
        int8_t *const sums = output + row * along.count;

        for (int32_t i = 0; i < along.count; i++) {
            i = along.count - estimate_sums(layer, &along, a + i * along.first_step,
                                            b + i * along.second_step, sums + i, along.count - i);
            if (i < along.count) {
                sums[i] = exact_sum(layer, a[i * along.first_step], b[i * along.second_step]);
            }
        }
    }
    hil_apply_activation(layer->exact.activation, output, loop->rows * along.count);
}
