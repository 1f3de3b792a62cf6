/* CMSIS-NN, with what older trees lack. Every difference between trees that C must know of is here. */
#ifndef CMSIS_NN_COMPAT_H
#define CMSIS_NN_COMPAT_H

#include "arm_nnfunctions.h"
#include "cmsis_nn_features.h"

#ifndef HIL_HAS_ARM_FULLY_CONNECTED_PER_CHANNEL_S8
/* Arm added this in 7.0.0. Ours is in dense_compat.c. */
arm_cmsis_nn_status arm_fully_connected_per_channel_s8(
    const cmsis_nn_context *ctx, const cmsis_nn_fc_params *fc_params,
    const cmsis_nn_per_channel_quant_params *quant_params, const cmsis_nn_dims *input_dims,
    const int8_t *input, const cmsis_nn_dims *filter_dims, const int8_t *weights,
    const cmsis_nn_dims *bias_dims, const int32_t *bias, const cmsis_nn_dims *output_dims, int8_t *output);
#endif

/* Ours too, in dense_buffer_size.c. */
int32_t arm_fully_connected_per_channel_s8_get_buffer_size(const cmsis_nn_dims *filter_dims);

#endif
