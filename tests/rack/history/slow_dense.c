/* A correct per-channel dense layer, which then idles for a share of the time that it took. */
#include "slowness.h"

#define DWT_CYCCNT (*(volatile uint32_t *)0xE0001004)

/* As data, it cannot change the size of this code, which would move the kernel behind it across flash lines.
 */
static const volatile uint32_t percent = 100 + PERCENT_SLOWER;

arm_cmsis_nn_status arm_fully_connected_per_channel_s8(
    const cmsis_nn_context *ctx, const cmsis_nn_fc_params *params,
    const cmsis_nn_per_channel_quant_params *rescales, const cmsis_nn_dims *input_dims, const int8_t *input,
    const cmsis_nn_dims *filter_dims, const int8_t *weights, const cmsis_nn_dims *bias_dims,
    const int32_t *bias, const cmsis_nn_dims *output_dims, int8_t *output)
{
    static const cmsis_nn_dims one = {1, 1, 1, 1};
    const uint32_t started = DWT_CYCCNT;

    for (int32_t unit = 0; unit < output_dims->c; unit++, weights += filter_dims->n) {
        const cmsis_nn_per_tensor_quant_params rescale = {rescales->multiplier[unit], rescales->shift[unit]};

        arm_fully_connected_s8(ctx, params, &rescale, input_dims, input, filter_dims, weights, bias_dims,
                               &bias[unit], &one, &output[unit]);
    }

    const uint32_t slowed = (DWT_CYCCNT - started) * percent / 100;
    while (DWT_CYCCNT - started < slowed) {
    }
    return ARM_CMSIS_NN_SUCCESS;
}
