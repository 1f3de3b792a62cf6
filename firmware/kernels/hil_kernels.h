/* Kernels for what CMSIS-NN lacks. Generated code calls them; hil/model/operators works out their constants.
 */
#ifndef HIL_KERNELS_H
#define HIL_KERNELS_H

#include "arm_nn_types.h"
#include "strided_loop.h"

typedef cmsis_nn_per_tensor_quant_params hil_rescale_t;

/* copy.c: the loop's first steps are the input's, and its second the output's. */
void hil_copy(const hil_loop_t *loop, const int8_t *input, int8_t *output);

/* look_up.c: the table begins with the result for -128. */
void hil_look_up(const int8_t table[256], const int8_t *input, int8_t *output, int32_t size);

/* binary.c: each kernel reads only the scaling that it needs. */
typedef struct {
    int32_t first_offset;
    int32_t second_offset;
    int32_t output_offset;
    int32_t left_shift;
    hil_rescale_t first;
    hil_rescale_t second;
    hil_rescale_t result;
    cmsis_nn_activation activation;
} hil_binary_params_t;

typedef void hil_binary_kernel_t(const hil_binary_params_t *params, const hil_loop_t *loop,
                                 const int8_t *first, const int8_t *second, int8_t *output);

hil_binary_kernel_t hil_add, hil_sub, hil_squared_difference, hil_mul, hil_prelu, hil_maximum, hil_minimum;

/* reduce.c: `kept` finds where the values of each output begin, and `reduced` visits those values. */
typedef struct {
    int32_t bias;
    hil_rescale_t rescale;
    int32_t output_offset;
} hil_sum_params_t;

void hil_reduce_sum(const hil_sum_params_t *params, const hil_loop_t *kept, const hil_loop_t *reduced,
                    const int8_t *input, int8_t *output);
void hil_reduce_max(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output);
void hil_reduce_min(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output);

/* convolve.c: these take what arm_convolve_wrapper_s8 takes, and need no scratch. */
typedef void hil_convolution_t(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *params,
                               const cmsis_nn_per_channel_quant_params *quantization,
                               const cmsis_nn_dims *input_dims, const int8_t *input,
                               const cmsis_nn_dims *filter_dims, const int8_t *weights,
                               const cmsis_nn_dims *bias_dims, const int32_t *bias,
                               const cmsis_nn_dims *output_dims, int8_t *output);

hil_convolution_t hil_convolve_grouped, hil_convolve_transposed;

#endif
