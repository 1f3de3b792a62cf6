/* Dense layers in plain C, with no tuning. */
#include "cases.h"

void hil_plain_dense_float(const hil_dense_float_t *layer, const void *input, void *output)
{
    const float *weights = layer->weights, *values = input;
    float *results = output;
    for (int32_t o = 0; o < layer->outputs; o++) {
        float sum = layer->bias[o];
        for (int32_t i = 0; i < layer->inputs; i++) {
            sum += values[i] * *weights++;
        }
        results[o] = sum;
    }
}

void hil_plain_dense(const hil_dense_t *layer, const int8_t *input, int8_t *output)
{
    const int8_t *weights = layer->weights;
    for (int32_t o = 0; o < layer->outputs; o++) {
        int32_t sum = layer->bias[o];
        for (int32_t i = 0; i < layer->inputs; i++) {
            sum += (input[i] + layer->input_offset) * *weights++;
        }
        output[o] = hil_dense_output(layer, o, sum);
    }
}
