/* Kernels for what CMSIS-NN lacks. Generated code calls them; hil/model/operators works out their constants.
 */
#ifndef HIL_KERNELS_H
#define HIL_KERNELS_H

#include "arm_nn_types.h"
#include "strided_loop.h"

typedef cmsis_nn_per_tensor_quant_params hil_rescale_t;

/* One of the two is set. */
typedef struct {
    const int32_t *narrow;
    const int64_t *wide;
} hil_bias_t;

/* copy.c: the loop's first steps are the input's, and its second the output's. */
void hil_copy(const hil_loop_t *loop, const int8_t *input, int8_t *output);
void hil_copy_s16(const hil_loop_t *loop, const int16_t *input, int16_t *output);
void hil_fill_s16(int16_t *output, int32_t level, int32_t size);

/* unary.c */
typedef struct {
    int32_t input_width, output_width; /* bytes of one value */
    int32_t input_offset, output_offset;
    hil_rescale_t positive, negative; /* for the values on either side of real zero */
    cmsis_nn_activation activation;
} hil_requantize_params_t;

/* From a tensor's levels to the units of sigmoid.h. */
typedef struct {
    int32_t multiplier, right_shift;
} hil_sigmoid_scale_t;

/* The table begins with the result for -128. */
void hil_look_up(const int8_t table[256], const int8_t *input, int8_t *output, int32_t size);
void hil_requantize(const hil_requantize_params_t *params, const void *input, void *output, int32_t size);
void hil_logistic_s16(const hil_sigmoid_scale_t *scale, const int16_t *input, int16_t *output, int32_t size);
void hil_tanh_s16(const hil_sigmoid_scale_t *scale, const int16_t *input, int16_t *output, int32_t size);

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

typedef void hil_binary_kernel_s16_t(const hil_binary_params_t *params, const hil_loop_t *loop,
                                     const int16_t *first, const int16_t *second, int16_t *output);

hil_binary_kernel_s16_t hil_add_s16, hil_sub_s16, hil_mul_s16, hil_maximum_s16, hil_minimum_s16;

/* reduce.c: `kept` finds where the values of each output begin, and `reduced` visits those values. */
typedef struct {
    int32_t bias;
    hil_rescale_t rescale;
    int32_t output_offset;
} hil_sum_params_t;

void hil_reduce_sum(const hil_sum_params_t *params, const hil_loop_t *kept, const hil_loop_t *reduced,
                    const int8_t *input, int8_t *output);
void hil_reduce_sum_s16(const hil_sum_params_t *params, const hil_loop_t *kept, const hil_loop_t *reduced,
                        const int16_t *input, int16_t *output);
void hil_reduce_max(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output);
void hil_reduce_min(const hil_loop_t *kept, const hil_loop_t *reduced, const int8_t *input, int8_t *output);
void hil_reduce_max_s16(const hil_loop_t *kept, const hil_loop_t *reduced, const int16_t *input,
                        int16_t *output);
void hil_reduce_min_s16(const hil_loop_t *kept, const hil_loop_t *reduced, const int16_t *input,
                        int16_t *output);

/* convolve.c: these take what arm_convolve_wrapper_s8 takes, and need no scratch. */
typedef void hil_convolution_t(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *params,
                               const cmsis_nn_per_channel_quant_params *quantization,
                               const cmsis_nn_dims *input_dims, const int8_t *input,
                               const cmsis_nn_dims *filter_dims, const int8_t *weights,
                               const cmsis_nn_dims *bias_dims, const int32_t *bias,
                               const cmsis_nn_dims *output_dims, int8_t *output);

hil_convolution_t hil_convolve_grouped, hil_convolve_transposed;

void hil_convolve_s16(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *params,
                      const cmsis_nn_per_channel_quant_params *quantization, const cmsis_nn_dims *input_dims,
                      const int16_t *input, const cmsis_nn_dims *filter_dims, const int8_t *weights,
                      const cmsis_nn_dims *bias_dims, const hil_bias_t *bias,
                      const cmsis_nn_dims *output_dims, int16_t *output);

/* matrix.c */
typedef struct {
    int32_t rows, inputs, outputs;
    const int8_t *weights;
    hil_bias_t bias;
    cmsis_nn_per_channel_quant_params quantization;
    const double *scales; /* in its place, for hil_dense_s16_float64 */
    cmsis_nn_activation activation;
} hil_dense_s16_t;

/* A loop finds where the two vectors of each output begin, and `depth` steps along them. */
typedef struct {
    hil_axis_t depth;
    int32_t first_offset, second_offset, output_offset;
    hil_rescale_t rescale;
} hil_matmul_params_t;

void hil_dense_s16(const hil_dense_s16_t *layer, const int16_t *input, int16_t *output);
void hil_dense_s16_float64(const hil_dense_s16_t *layer, const int16_t *input, int16_t *output);
void hil_batch_matmul(const hil_matmul_params_t *params, const hil_loop_t *loop, const int8_t *first,
                      const int8_t *second, int8_t *output);
void hil_batch_matmul_s16(const hil_matmul_params_t *params, const hil_loop_t *loop, const int16_t *first,
                          const int16_t *second, int16_t *output);

/* normalize.c */
typedef struct {
    hil_rescale_t to_fixed_point, to_levels; /* for a distance from the row's largest value */
    int32_t least_difference;                /* in levels; values below it count for nothing */
} hil_log_softmax_params_t;

void hil_log_softmax(const hil_log_softmax_params_t *params, const int8_t *input, int32_t rows, int32_t size,
                     int8_t *output);
void hil_l2_normalize(int32_t input_offset, const int8_t *input, int32_t rows, int32_t size, int8_t *output);

/* resize.c: each row and column of the output has a tap, which is the offsets of its two neighbours in the
 * input and the weight of the second, in 1024ths. The rows are those of all batches. */
enum { HIL_TAP_LOW, HIL_TAP_HIGH, HIL_TAP_WEIGHT, HIL_TAP_FIELDS };

typedef struct {
    int32_t rows, columns, channels;
    const int32_t *row_taps, *column_taps;
} hil_resize_t;

void hil_resize_bilinear(const hil_resize_t *resize, const int8_t *input, int8_t *output);

/* recurrent.c */
enum { HIL_INPUT_GATE, HIL_FORGET_GATE, HIL_CELL_GATE, HIL_OUTPUT_GATE, HIL_GATES };

typedef struct {
    const int8_t *weights;
    hil_rescale_t rescale;
} hil_lstm_term_t;

typedef struct {
    hil_lstm_term_t input, hidden;
    hil_bias_t bias;
} hil_lstm_gate_t;

typedef struct {
    int32_t batches, steps, inputs, units;
    int32_t time_major;
    int32_t input_offset, hidden_zero_point;
    hil_lstm_gate_t gates[HIL_GATES];
    hil_rescale_t kept, added; /* the two parts of the new cell */
    cmsis_nn_activation cell_range;
    hil_sigmoid_scale_t cell_scale;
    hil_rescale_t output;
} hil_lstm_t;

typedef struct {
    int32_t batches, inputs, units, rank, memory;
    int32_t input_offset, state_zero_point, output_offset;
    const int8_t *feature_weights;
    const void *time_weights; /* of the state's type */
    const int32_t *bias;
    hil_rescale_t feature, output;
} hil_svdf_t;

void hil_lstm(const hil_lstm_t *layer, const int8_t *input, int8_t *hidden, int16_t *cell, int8_t *output);
void hil_lstm_s16(const hil_lstm_t *layer, const int16_t *input, int16_t *hidden, int16_t *cell,
                  int16_t *output);
void hil_svdf(const hil_svdf_t *layer, const int8_t *input, int8_t *state, int8_t *output);
void hil_svdf_state_s16(const hil_svdf_t *layer, const int8_t *input, int16_t *state, int8_t *output);

#endif
