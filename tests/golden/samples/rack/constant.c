/* A dense kernel that is wrong on purpose: every output is the same number. */
#include "constant.h"
#include "arm_nnfunctions.h"

arm_cmsis_nn_status arm_fully_connected_s8(const cmsis_nn_context *ctx, const cmsis_nn_fc_params *params,
                                           const cmsis_nn_per_tensor_quant_params *rescale,
                                           const cmsis_nn_dims *input_dims, const int8_t *input,
                                           const cmsis_nn_dims *filter_dims, const int8_t *weights,
                                           const cmsis_nn_dims *bias_dims, const int32_t *bias,
                                           const cmsis_nn_dims *output_dims, int8_t *output)
{
    (void)ctx, (void)params, (void)rescale, (void)input_dims, (void)input;
    (void)filter_dims, (void)weights, (void)bias_dims, (void)bias;
    for (int32_t i = 0; i < output_dims->c; i++) {
        output[i] = CONSTANT;
    }
    return ARM_CMSIS_NN_SUCCESS;
}
