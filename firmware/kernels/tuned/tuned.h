/* The kernels of `--kernels hil`. hil/model/operators/tuned packs their constants, and gives them only the
 * layers that they can compute exactly. docs/kernels.md explains the methods.
 *
 * Tensors need no alignment; scratch is aligned to a word. Only hil_tuned_add and hil_tuned_quantize work
 * without the DSP extension. */
#ifndef HIL_TUNED_H
#define HIL_TUNED_H

#include <stdint.h>

#include "hil_kernels.h"
#include "quantize.h"

/* How a window slides along one axis of an image. */
typedef struct {
    int32_t inputs;
    int32_t outputs;
    int32_t taps;
    int32_t stride;
    int32_t dilation;
    int32_t padding; /* before the first input */
} hil_slide_t;

typedef struct {
    int32_t batches;
    hil_slide_t y;
    hil_slide_t x;
    int32_t channels; /* of the input */
} hil_geometry_t;

/* The output channels of a convolution or a dense layer. The assembly reads the first five fields. */
typedef struct {
    const int32_t *packed; /* biases, weights and rescaling, in the order of their use */
    int32_t packed_bytes;
    int32_t steps;         /* of the inner loop, for one output */
    int32_t channels;      /* those that `packed` leaves out included */
    int32_t negative_ties; /* whether a negative half can reach the output, and goes away from zero */
    const int8_t *constant_outputs; /* one for each channel, if `packed` leaves any out; else NULL */
    cmsis_nn_activation activation;
} hil_filters_t;

/* A gather list says where a window's inputs are, as offsets from its first: those of whole words, -1, those
 * of single bytes in pairs, and -1 twice. It leaves out the inputs whose weights are all zero. */
typedef struct {
    hil_filters_t filters;
    hil_geometry_t geometry;
    const int32_t *in_image; /* the gather list of a window that lies within the image */
    const int32_t *in_patch; /* that of a padded copy of a window; NULL if no window needs one */
    int32_t input_zero_point;
    int32_t copy_at; /* where the scratch has room for a copy of the packed filters; else 0 */
} hil_tuned_conv_t;

/* Needs 4 output pixels or more. Scratch: 16 bytes for each step, four windows if there is padding, and that
 * copy. */
void hil_tuned_conv(const hil_tuned_conv_t *layer, const int8_t *input, int8_t *output, void *scratch);

typedef struct hil_tuned_dense_layer hil_tuned_dense_t;

/* Writes the channels of one row that the filters pack, saturated to int8. */
typedef void hil_row_function_t(const hil_tuned_dense_t *layer, const int8_t *input, int8_t *output,
                                void *scratch);

/* The last two need whole groups of 8 channels that share one rescaling, which has no negative ties. */
hil_row_function_t hil_dense_by_channel, hil_dense_by_channel_with_ties, hil_dense_by_tensor,
    hil_dense_by_tensor_widened;

struct hil_tuned_dense_layer {
    hil_filters_t filters;
    int32_t rescaling[3]; /* the multiplier, the addend and the shift, unless each channel has its own */
    hil_row_function_t *row;
    int32_t rows;
};

/* Each row has 4 inputs for each step. Scratch: 8 bytes for each step, if the row function widens them. */
void hil_tuned_dense(const hil_tuned_dense_t *layer, const int8_t *input, int8_t *output, void *scratch);

/* One call's work for a strip function: the same few columns of four channels, down `rows` rows. */
typedef struct {
    const int32_t *widened;
    int32_t rows;
    int32_t pixel_step; /* in the output */
    int32_t row_step;
    int32_t negative_ties;
} hil_strip_t;

typedef void hil_strip_function_t(const hil_strip_t *strip, const int32_t *packed, int8_t *output);

/* By stride, and by the number of outputs in a row of the strip. */
hil_strip_function_t hil_strip_1_1, hil_strip_1_2, hil_strip_1_3, hil_strip_1_4, hil_strip_1_5, hil_strip_1_6,
    hil_strip_2_1, hil_strip_2_2, hil_strip_2_3;

typedef struct {
    const int32_t *packed; /* for each channel: three rows of weights, the bias and the rescaling */
    hil_geometry_t geometry;
    hil_strip_function_t *whole_strip;
    hil_strip_function_t *last_strip;
    int32_t strip_rows; /* of outputs */
    int32_t input_zero_point;
    int32_t negative_ties;
    cmsis_nn_activation activation;
} hil_tuned_depthwise_t;

/* 3x3, with 4 channels or more. Scratch: 64 bytes for each row of inputs that a strip reads. */
void hil_tuned_depthwise(const hil_tuned_depthwise_t *layer, const int8_t *input, int8_t *output,
                         void *scratch);

typedef struct {
    hil_geometry_t geometry;
    cmsis_nn_activation activation;
} hil_tuned_pool_t;

/* Both need 4 channels or more. A window to average has at most 256 taps. */
void hil_tuned_average_pool(const hil_tuned_pool_t *layer, const int8_t *input, int8_t *output);
void hil_tuned_max_pool(const hil_tuned_pool_t *layer, const int8_t *input, int8_t *output);

/* ADD and SUB. An output is near (first * first_gain + second * second_gain + offset) / 65536. */
typedef struct {
    int32_t first_gain;
    int32_t second_gain;
    int32_t offset;
    int32_t second_sign;
    hil_binary_params_t exact;
} hil_tuned_add_t;

void hil_tuned_add(const hil_tuned_add_t *layer, const hil_loop_t *loop, const int8_t *first,
                   const int8_t *second, int8_t *output);

/* From a float to an estimate of its level: its bits times the mantissa, shifted right by the shift less its
 * exponent, plus the offset. */
enum { HIL_GAIN_MANTISSA, HIL_GAIN_SHIFT, HIL_GAIN_OFFSET, HIL_GAIN_FIELDS };

/* Gives the bytes that hil_quantize gives. The gains repeat after `period` values. */
void hil_tuned_quantize(const hil_quantizer_t *quantizer, const float *values, int8_t *output,
                        const int32_t *gains, int32_t period);

#endif
