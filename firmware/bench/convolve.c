/* Convolutions in plain C, with no tuning, for the bench's shapes: one image, with a stride of 1. */
#include "cases.h"

typedef struct {
    const cmsis_nn_dims *image, *filter;
    cmsis_nn_tile padding;
    int32_t input_offset;
    int32_t depth;       /* of the input channels that one output reads */
    int32_t weight_step; /* from one place in the filter to the next */
} window_t;

static inline int32_t window_sum(const window_t *window, const int8_t *input, const int8_t *weights,
                                 int32_t y, int32_t x)
{
    const int32_t top = y - window->padding.h, left = x - window->padding.w;
    int32_t sum = 0;
    for (int32_t row = MAX(top, 0); row < MIN(top + window->filter->h, window->image->h); row++) {
        for (int32_t column = MAX(left, 0); column < MIN(left + window->filter->w, window->image->w);
             column++) {
            const int8_t *values = input + (row * window->image->w + column) * window->image->c;
            const int8_t *factors =
                weights + ((row - top) * window->filter->w + column - left) * window->weight_step;
            for (int32_t i = 0; i < window->depth; i++) {
                sum += (values[i] + window->input_offset) * factors[i];
            }
        }
    }
    return sum;
}

/* `name` makes output channel c from the inputs at c * input_step and the weights at c * filter_step. */
#define DEFINE_CONVOLUTION(name, params_t, depth, input_step, filter_step)                                   \
    arm_cmsis_nn_status name(const cmsis_nn_context *ctx, const params_t *params,                            \
                             const cmsis_nn_per_channel_quant_params *quantization,                          \
                             const cmsis_nn_dims *image, const int8_t *input, const cmsis_nn_dims *filter,   \
                             const int8_t *weights, const cmsis_nn_dims *bias_dims, const int32_t *bias,     \
                             const cmsis_nn_dims *result, int8_t *output)                                    \
    {                                                                                                        \
        (void)ctx, (void)bias_dims;                                                                          \
        const window_t window = {image, filter, params->padding, params->input_offset, depth, filter->c};    \
        for (int32_t y = 0; y < result->h; y++) {                                                            \
            for (int32_t x = 0; x < result->w; x++) {                                                        \
                for (int32_t c = 0; c < result->c; c++) {                                                    \
                    int32_t sum = bias[c];                                                                   \
                    sum += window_sum(&window, input + c * (input_step), weights + c * (filter_step), y, x); \
                    sum = arm_nn_requantize(sum, quantization->multiplier[c], quantization->shift[c]);       \
                    sum += params->output_offset;                                                            \
                    *output++ = (int8_t)CLAMP(sum, params->activation.max, params->activation.min);          \
                }                                                                                            \
            }                                                                                                \
        }                                                                                                    \
        return ARM_CMSIS_NN_SUCCESS;                                                                         \
    }

DEFINE_CONVOLUTION(hil_plain_conv, cmsis_nn_conv_params, filter->c, 0, filter->h * filter->w * filter->c)
DEFINE_CONVOLUTION(hil_plain_depthwise, cmsis_nn_dw_conv_params, 1, 1, 1)
