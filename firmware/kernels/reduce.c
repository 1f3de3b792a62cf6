#include <stddef.h>

#include "rescale.h"

typedef int32_t combine_t(int32_t so_far, int32_t value);

HIL_INLINE int32_t plus(int32_t so_far, int32_t value)
{
    return so_far + value;
}

HIL_INLINE int32_t fold(combine_t *combine, int32_t so_far, const hil_loop_t *reduced, const int8_t *input)
{
    for (int32_t row = 0; row < reduced->rows; row++) {
        const int8_t *values = input + hil_row_start(reduced, row).first;

        for (int32_t i = 0; i < reduced->row.count; i++) {
            so_far = combine(so_far, values[i * reduced->row.first_step]);
        }
    }
    return so_far;
}

/* With no `scaling`, each result is already an output level. */
HIL_INLINE void reduce(combine_t *combine, int32_t start, const hil_sum_params_t *scaling,
                       const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output)
{
    const cmsis_nn_activation int8_range = {INT8_MIN, INT8_MAX};

    for (int32_t row = 0; row < kept->rows; row++) {
        const int8_t *values = input + hil_row_start(kept, row).first;

        for (int32_t i = 0; i < kept->row.count; i++) {
            int32_t result = fold(combine, start, reduced, values + i * kept->row.first_step);

            if (scaling) {
                result = hil_rescale(result, scaling->rescale) + scaling->output_offset;
            }
            *output++ = hil_clamp(result, int8_range);
        }
    }
}

void hil_reduce_sum(const hil_sum_params_t *params, const hil_loop_t *kept, const hil_loop_t *reduced,
                    const int8_t *input, int8_t *output)
{
    reduce(plus, params->bias, params, kept, reduced, input, output);
}

void hil_reduce_max(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output)
{
    reduce(hil_larger, INT8_MIN, NULL, kept, reduced, input, output);
}

void hil_reduce_min(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output)
{
    reduce(hil_smaller, INT8_MAX, NULL, kept, reduced, input, output);
}
