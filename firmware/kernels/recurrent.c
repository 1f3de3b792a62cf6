/* Layers that keep state from one window to the next, in the arithmetic of TFLM's reference kernels.
 *
 * CMSIS-NN's LSTM starts each call from a state of zero, and its int8 SVDF has no zero point for the state.
 */
#include <stddef.h>
#include <string.h>

#include "dot_product.h"
#include "rescale.h"
#include "sigmoid.h"

#define Q12_TO_SIGMOID_UNITS 3

/* One unit's share of a gate, from the input or from the hidden state, in Q3.12. */
HIL_INLINE int32_t gate_term(int32_t width, const hil_lstm_term_t *term, int32_t unit, const void *values,
                             int32_t offset, int32_t depth, int64_t bias)
{
    const int8_t *weights = term->weights + unit * depth;

    if (width == 1) {
        return hil_saturate(
            2, hil_rescale(hil_dot_s8(values, offset, weights, depth) + (int32_t)bias, term->rescale));
    }
    return hil_saturate(2, hil_rescale_wide(hil_dot_s16(values, weights, depth) + bias, term->rescale));
}

/* One unit of one time step. Updates the unit's cell, and returns its new hidden value. */
HIL_INLINE int32_t step_unit(int32_t width, const hil_lstm_t *layer, int32_t unit, const void *input,
                             const void *hidden, int16_t *cell)
{
    int32_t gates[HIL_GATES];

    for (int32_t g = 0; g < HIL_GATES; g++) {
        const hil_lstm_gate_t *gate = &layer->gates[g];
        const int64_t bias = hil_bias_of(&gate->bias, unit);
        const int32_t sum =
            gate_term(width, &gate->input, unit, input, layer->input_offset, layer->inputs, bias) +
            gate_term(width, &gate->hidden, unit, hidden, -layer->hidden_zero_point, layer->units, 0);
        const int32_t x = hil_saturate(2, sum) * Q12_TO_SIGMOID_UNITS;

        gates[g] = g == HIL_CELL_GATE ? hil_tanh_q15(x) : hil_logistic_q15(x);
    }
    const int32_t kept = hil_saturate(2, hil_rescale(gates[HIL_FORGET_GATE] * *cell, layer->kept));
    const int32_t added =
        hil_saturate(2, hil_rescale(gates[HIL_INPUT_GATE] * gates[HIL_CELL_GATE], layer->added));

    *cell = (int16_t)hil_clamp(kept + added, layer->cell_range);
    const int32_t squashed = hil_tanh_q15(hil_to_sigmoid_units(*cell, layer->cell_scale));

    return hil_saturate(width, hil_rescale(squashed * gates[HIL_OUTPUT_GATE], layer->output) +
                                   layer->hidden_zero_point);
}

HIL_INLINE void lstm(int32_t width, const hil_lstm_t *layer, const void *input, void *hidden, int16_t *cell,
                     void *output)
{
    const int32_t hidden_bytes = layer->units * width;

    for (int32_t batch = 0; batch < layer->batches; batch++, cell += layer->units) {
        char *const previous = (char *)hidden + batch * hidden_bytes;

        for (int32_t step = 0; step < layer->steps; step++) {
            const int32_t row =
                layer->time_major ? step * layer->batches + batch : batch * layer->steps + step;
            const char *const values = (const char *)input + row * layer->inputs * width;
            char *const next = (char *)output + row * hidden_bytes;

            for (int32_t unit = 0; unit < layer->units; unit++) {
                hil_store(width, next, unit, step_unit(width, layer, unit, values, previous, &cell[unit]));
            }
            memcpy(previous, next, (size_t)hidden_bytes);
        }
    }
}

void hil_lstm(const hil_lstm_t *layer, const int8_t *input, int8_t *hidden, int16_t *cell, int8_t *output)
{
    lstm(1, layer, input, hidden, cell, output);
}

void hil_lstm_s16(const hil_lstm_t *layer, const int16_t *input, int16_t *hidden, int16_t *cell,
                  int16_t *output)
{
    lstm(2, layer, input, hidden, cell, output);
}

/* Moves one filter's memory on by a step, and returns its weighted sum. */
HIL_INLINE int32_t step_filter(int32_t width, const hil_svdf_t *layer, int32_t filter, const int8_t *input,
                               void *memory)
{
    const int8_t *weights = layer->feature_weights + filter * layer->inputs;
    const int32_t feature =
        hil_rescale(hil_dot_s8(input, layer->input_offset, weights, layer->inputs), layer->feature);
    const int32_t last = layer->memory - 1;
    int32_t sum = 0;

    memmove(memory, (char *)memory + width, (size_t)(last * width));
    /* The reference adds the zero point after it saturates, so the stored value may wrap. */
    hil_store(width, memory, last, hil_saturate(width, feature) + layer->state_zero_point);
    for (int32_t age = 0; age <= last; age++) {
        const int32_t weight = hil_load(width, layer->time_weights, filter * layer->memory + age);

        sum += weight * (hil_load(width, memory, age) - layer->state_zero_point);
    }
    return sum;
}

HIL_INLINE void svdf(int32_t width, const hil_svdf_t *layer, const int8_t *input, void *state, int8_t *output)
{
    char *memory = state;

    for (int32_t batch = 0; batch < layer->batches; batch++, input += layer->inputs) {
        for (int32_t unit = 0; unit < layer->units; unit++) {
            int32_t sum = layer->bias[unit];

            for (int32_t r = 0; r < layer->rank; r++, memory += layer->memory * width) {
                sum += step_filter(width, layer, unit * layer->rank + r, input, memory);
            }
            *output++ = (int8_t)hil_saturate(1, hil_rescale(sum, layer->output) + layer->output_offset);
        }
    }
}

void hil_svdf(const hil_svdf_t *layer, const int8_t *input, int8_t *state, int8_t *output)
{
    svdf(1, layer, input, state, output);
}

void hil_svdf_state_s16(const hil_svdf_t *layer, const int8_t *input, int16_t *state, int8_t *output)
{
    svdf(2, layer, input, state, output);
}
