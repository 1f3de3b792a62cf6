/* hil's own per-channel dense kernel, which stands in for Arm's in trees before 7.0.0.
 *
 * Reports name it hil_dense_stand_in. It makes several outputs in one pass over the input, as Arm's does, so
 * that its cycles are a fair guide to theirs. It cannot be built on the tree's per-channel matrix kernel:
 * convolutions share that one, and may need another rounding in the same image. */
#include <stddef.h>

#include "cmsis_nn_compat.h"
#include "dot_product.h"

#ifndef HIL_HAS_ARM_FULLY_CONNECTED_PER_CHANNEL_S8

#ifdef ARM_MATH_DSP
#define GROUP 2 /* outputs in one pass: as many as the registers hold */
#else
#define GROUP 3
#endif

/* arm_nn_requantize, without its overflow under single rounding for results of 2^30 or more. */
HIL_INLINE int32_t rescale(int32_t sum, int32_t multiplier, int32_t shift)
{
#ifdef CMSIS_NN_USE_SINGLE_ROUNDING
    const int64_t product = (int64_t)sum * multiplier;

    if (shift < -1) { /* the usual scale, for which the high word holds every bit that counts */
        return (((int32_t)(product >> 32) >> (-2 - shift)) + 1) >> 1;
    }
    return (int32_t)(((product >> (30 - shift)) + 1) >> 1);
#else
    return arm_nn_requantize(sum, multiplier, shift);
#endif
}

typedef struct {
    const cmsis_nn_fc_params *params;
    const cmsis_nn_per_channel_quant_params *quantization;
    const int8_t *weights;
    const int32_t *bias;
    int32_t depth;
    int32_t channels;
} layer_t;

__attribute__((unused)) HIL_INLINE void make_outputs(int32_t count, const layer_t *layer, int32_t first,
                                                     const int8_t *input, int8_t *restrict output)
{
    const cmsis_nn_fc_params *params = layer->params;
    int32_t sums[GROUP] = {0};

    hil_dot_rows(count, sums, input, params->input_offset, layer->weights + first * layer->depth,
                 layer->depth);
#pragma GCC unroll 3
    for (int32_t row = 0; row < count; row++) {
        const int32_t channel = first + row;
        const int32_t sum = layer->bias ? sums[row] + layer->bias[channel] : sums[row];
        int32_t level =
            rescale(sum, layer->quantization->multiplier[channel], layer->quantization->shift[channel]);

        level += params->output_offset;
        level = level < params->activation.min ? params->activation.min : level;
        output[channel] = (int8_t)(level > params->activation.max ? params->activation.max : level);
    }
}

#ifdef HIL_PER_TENSOR_DENSE_IS_REPLACED
/* The user's own per-tensor kernel is under test, so each channel is a layer of one output for it. */
static int32_t make_row(const cmsis_nn_context *ctx, const layer_t *layer, const int8_t *input,
                        int8_t *output)
{
    const cmsis_nn_dims one = {1, 1, 1, 1}, filter_dims = {layer->depth, 1, 1, 1};
    int32_t status = ARM_CMSIS_NN_SUCCESS;

    for (int32_t c = 0; c < layer->channels && status == ARM_CMSIS_NN_SUCCESS; c++) {
        const cmsis_nn_per_tensor_quant_params scale = {layer->quantization->multiplier[c],
                                                        layer->quantization->shift[c]};

        status = arm_fully_connected_s8(ctx, layer->params, &scale, &one, input, &filter_dims,
                                        layer->weights + c * layer->depth, &one,
                                        layer->bias ? layer->bias + c : NULL, &one, output + c);
    }
    return status;
}
#else
static int32_t make_row(const cmsis_nn_context *ctx, const layer_t *layer, const int8_t *input,
                        int8_t *output)
{
    int32_t first = 0;

    (void)ctx;
    for (; first + GROUP <= layer->channels; first += GROUP) {
        make_outputs(GROUP, layer, first, input, output);
    }
    for (; first < layer->channels; first++) {
        make_outputs(1, layer, first, input, output);
    }
    return ARM_CMSIS_NN_SUCCESS;
}
#endif

/* Never inlined or static, so that the image shows by this name whether the stand-in was used. */
__attribute__((noinline)) int32_t hil_dense_stand_in(const cmsis_nn_context *ctx, const layer_t *layer,
                                                     const int8_t *input, int8_t *output)
{
    return make_row(ctx, layer, input, output);
}

arm_cmsis_nn_status arm_fully_connected_per_channel_s8(
    const cmsis_nn_context *ctx, const cmsis_nn_fc_params *fc_params,
    const cmsis_nn_per_channel_quant_params *quant_params, const cmsis_nn_dims *input_dims,
    const int8_t *input, const cmsis_nn_dims *filter_dims, const int8_t *weights,
    const cmsis_nn_dims *bias_dims, const int32_t *bias, const cmsis_nn_dims *output_dims, int8_t *output)
{
    const layer_t layer = {fc_params, quant_params, weights, bias, filter_dims->n, output_dims->c};
    int32_t status = ARM_CMSIS_NN_SUCCESS;

    (void)bias_dims;
    for (int32_t row = 0; row < input_dims->n && status == ARM_CMSIS_NN_SUCCESS; row++) {
        status = hil_dense_stand_in(ctx, &layer, input + row * layer.depth, output + row * layer.channels);
    }
    return status;
}
#endif
