/* Functions of one value. */
#include "rescale.h"
#include "sigmoid.h"

void hil_look_up(const int8_t table[256], const int8_t *input, int8_t *output, int32_t size)
{
    const int8_t *at_zero = table - INT8_MIN;

    for (int32_t i = 0; i < size; i++) {
        output[i] = at_zero[input[i]];
    }
}

void hil_requantize(const hil_requantize_params_t *params, const void *input, void *output, int32_t size)
{
    const hil_requantize_params_t p = *params;

    for (int32_t i = 0; i < size; i++) {
        const int32_t steps = hil_load(p.input_width, input, i) + p.input_offset;
        const int32_t level = hil_rescale(steps, steps < 0 ? p.negative : p.positive) + p.output_offset;

        hil_store(p.output_width, output, i, hil_clamp(level, p.activation));
    }
}

void hil_logistic_s16(const hil_sigmoid_scale_t *scale, const int16_t *input, int16_t *output, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        output[i] = (int16_t)hil_logistic_q15(hil_to_sigmoid_units(input[i], *scale));
    }
}

void hil_tanh_s16(const hil_sigmoid_scale_t *scale, const int16_t *input, int16_t *output, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        output[i] = (int16_t)hil_tanh_q15(hil_to_sigmoid_units(input[i], *scale));
    }
}
