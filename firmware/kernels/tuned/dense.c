#include <stddef.h>

#include "lanes.h"

#ifdef __ARM_FEATURE_DSP

__extension__ _Static_assert(offsetof(hil_tuned_dense_t, rescaling) == 32, "dense_row.S reads it there");

void hil_tuned_dense(const hil_tuned_dense_t *layer, const int8_t *input, int8_t *output, void *scratch)
{
    const hil_filters_t *const filters = &layer->filters;

    hil_write_constant_outputs(filters, output, layer->rows);
    for (int32_t row = 0; row < layer->rows; row++) {
        layer->row(layer, input + row * HIL_LANES * filters->steps, output + row * filters->channels,
                   scratch);
    }
    hil_apply_activation(filters->activation, output, layer->rows * filters->channels);
}

#endif
