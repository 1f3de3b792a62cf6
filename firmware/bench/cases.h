/* What the code that hil/bench/source.py generates can call: the built-in kernels, and the stages around one.
 */
#ifndef HIL_CASES_H
#define HIL_CASES_H

#include <stddef.h>

#include "check.h"
#include "dense_smlad.h"
#include "hil_bench.h"
#include "hil_model.h"
#include "tuned/tuned.h"

typedef struct {
    const float *weights;
    const float *bias;
    int32_t inputs;
    int32_t outputs;
} hil_dense_float_t;

/* The signatures of CMSIS-NN's layers, which differ in their parameters alone. */
#define HIL_CMSIS_NN_KERNEL(name, params_t)                                                                  \
    typedef arm_cmsis_nn_status name(const cmsis_nn_context *ctx, const params_t *params,                    \
                                     const cmsis_nn_per_channel_quant_params *quantization,                  \
                                     const cmsis_nn_dims *input_dims, const int8_t *input,                   \
                                     const cmsis_nn_dims *filter_dims, const int8_t *weights,                \
                                     const cmsis_nn_dims *bias_dims, const int32_t *bias,                    \
                                     const cmsis_nn_dims *output_dims, int8_t *output)
HIL_CMSIS_NN_KERNEL(hil_fully_connected_kernel_t, cmsis_nn_fc_params);
HIL_CMSIS_NN_KERNEL(hil_conv_kernel_t, cmsis_nn_conv_params);
HIL_CMSIS_NN_KERNEL(hil_depthwise_kernel_t, cmsis_nn_dw_conv_params);

typedef void hil_custom_kernel_t(void);

/* dense.c, dot.c and convolve.c */
void hil_plain_dense_float(const hil_dense_float_t *layer, const void *input, void *output);
hil_dense_kernel_t hil_plain_dense;
hil_dot_kernel_t hil_plain_dot, hil_smlad_dot;
hil_conv_kernel_t hil_plain_conv;
hil_depthwise_kernel_t hil_plain_depthwise;

/* stages.c */
void hil_do_nothing(void);

/* The platform's. */
void empty_caches(void);

#endif
