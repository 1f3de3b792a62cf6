#include "lanes.h"

#ifdef __ARM_FEATURE_DSP

/* In dense_row.S. It writes the channels that `filters` packs, saturated to int8. */
void hil_dense_row(const hil_filters_t *filters, const int8_t *input, int8_t *output);

void hil_tuned_dense(const hil_filters_t *filters, int32_t rows, const int8_t *input, int8_t *output)
{
    hil_write_constant_outputs(filters, output, rows);
    for (int32_t row = 0; row < rows; row++) {
        hil_dense_row(filters, input + row * HIL_LANES * filters->steps, output + row * filters->channels);
    }
    hil_apply_activation(filters->activation, output, rows * filters->channels);
}

#endif
