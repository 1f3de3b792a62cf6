#include <stddef.h>

#include "rescale.h"

typedef int32_t combine_t(int32_t so_far, int32_t value);

HIL_INLINE int32_t plus(int32_t so_far, int32_t value)
{
    return so_far + value;
}

HIL_INLINE int32_t fold(int32_t width, combine_t *combine, int32_t so_far, const hil_loop_t *reduced,
                        const void *input, int32_t first)
{
    for (int32_t row = 0; row < reduced->rows; row++) {
        const char *values = (const char *)input + (first + hil_row_start(reduced, row).first) * width;

        for (int32_t i = 0; i < reduced->row.count; i++) {
            so_far = combine(so_far, hil_load(width, values, i * reduced->row.first_step));
        }
    }
    return so_far;
}

/* With no `scaling`, each result is already an output level. */
HIL_INLINE void reduce(int32_t width, combine_t *combine, int32_t start, const hil_sum_params_t *scaling,
                       const hil_loop_t *kept, const hil_loop_t *reduced, const void *input, void *output)
{
    int32_t written = 0;

    for (int32_t row = 0; row < kept->rows; row++) {
        const int32_t first = hil_row_start(kept, row).first;

        for (int32_t i = 0; i < kept->row.count; i++) {
            int32_t result = fold(width, combine, start, reduced, input, first + i * kept->row.first_step);

            if (scaling) {
                result = hil_rescale(result, scaling->rescale) + scaling->output_offset;
            }
            hil_store(width, output, written++, hil_saturate(width, result));
        }
    }
}

void hil_reduce_sum(const hil_sum_params_t *params, const hil_loop_t *kept, const hil_loop_t *reduced,
                    const int8_t *input, int8_t *output)
{
    reduce(1, plus, params->bias, params, kept, reduced, input, output);
}

void hil_reduce_sum_s16(const hil_sum_params_t *params, const hil_loop_t *kept, const hil_loop_t *reduced,
                        const int16_t *input, int16_t *output)
{
    reduce(2, plus, params->bias, params, kept, reduced, input, output);
}

void hil_reduce_max(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output)
{
    reduce(1, hil_larger, INT8_MIN, NULL, kept, reduced, input, output);
}

void hil_reduce_min(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output)
{
    reduce(1, hil_smaller, INT8_MAX, NULL, kept, reduced, input, output);
}

void hil_reduce_max_s16(const hil_loop_t *kept, const hil_loop_t *reduced, const int16_t *input,
                        int16_t *output)
{
    reduce(2, hil_larger, INT16_MIN, NULL, kept, reduced, input, output);
}

void hil_reduce_min_s16(const hil_loop_t *kept, const hil_loop_t *reduced, const int16_t *input,
                        int16_t *output)
{
    reduce(2, hil_smaller, INT16_MAX, NULL, kept, reduced, input, output);
}
