/* Plain convolutions for the two forms that not every CMSIS-NN tree has. They differ only in which input
 * lies under a tap of the filter. */
#include "rescale.h"

#define NOWHERE (-1)

/* Along one axis: the input position for an output position and a tap. It may lie outside the input. */
typedef int32_t locate_t(int32_t position, int32_t tap, int32_t stride, int32_t padding);

typedef struct {
    const cmsis_nn_conv_params *params;
    const cmsis_nn_dims *input;
    const cmsis_nn_dims *filter;
} geometry_t;

HIL_INLINE int32_t forward(int32_t position, int32_t tap, int32_t stride, int32_t padding)
{
    return position * stride - padding + tap;
}

HIL_INLINE int32_t backward(int32_t position, int32_t tap, int32_t stride, int32_t padding)
{
    const int32_t spread = position + padding - tap;

    return spread % stride == 0 ? spread / stride : NOWHERE;
}

/* One filter at one output position. `input` points at the first channel of the filter's group. */
HIL_INLINE int32_t accumulate(locate_t *locate, geometry_t g, const int8_t *input, const int8_t *filter,
                              int32_t y, int32_t x)
{
    const cmsis_nn_conv_params *p = g.params;
    int32_t sum = 0;

    for (int32_t tap_y = 0; tap_y < g.filter->h; tap_y++) {
        const int32_t in_y = locate(y, tap_y * p->dilation.h, p->stride.h, p->padding.h);

        for (int32_t tap_x = 0; tap_x < g.filter->w; tap_x++, filter += g.filter->c) {
            const int32_t in_x = locate(x, tap_x * p->dilation.w, p->stride.w, p->padding.w);

            if (in_y < 0 || in_y >= g.input->h || in_x < 0 || in_x >= g.input->w) {
                continue;
            }
            const int8_t *pixel = input + (in_y * g.input->w + in_x) * g.input->c;

            for (int32_t c = 0; c < g.filter->c; c++) {
                sum += (pixel[c] + p->input_offset) * filter[c];
            }
        }
    }
    return sum;
}

HIL_INLINE void convolve(locate_t *locate, geometry_t g,
                         const cmsis_nn_per_channel_quant_params *quantization, const int8_t *input,
                         const int8_t *weights, const int32_t *bias, const cmsis_nn_dims *output_dims,
                         int8_t *restrict output)
{
    const int32_t filter_size = g.filter->h * g.filter->w * g.filter->c;
    const int32_t filters_per_group = output_dims->c / (g.input->c / g.filter->c);

    for (int32_t batch = 0; batch < g.input->n; batch++, input += g.input->h * g.input->w * g.input->c) {
        for (int32_t at = 0; at < output_dims->h * output_dims->w; at++) {
            for (int32_t c = 0; c < output_dims->c; c++) {
                const hil_rescale_t rescale = {quantization->multiplier[c], quantization->shift[c]};
                const int8_t *group = input + c / filters_per_group * g.filter->c;
                const int32_t sum = accumulate(locate, g, group, weights + c * filter_size,
                                               at / output_dims->w, at % output_dims->w);

                *output++ = hil_clamp(hil_rescale(sum + bias[c], rescale) + g.params->output_offset,
                                      g.params->activation);
            }
        }
    }
}

void hil_convolve_grouped(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *params,
                          const cmsis_nn_per_channel_quant_params *quantization,
                          const cmsis_nn_dims *input_dims, const int8_t *input,
                          const cmsis_nn_dims *filter_dims, const int8_t *weights,
                          const cmsis_nn_dims *bias_dims, const int32_t *bias,
                          const cmsis_nn_dims *output_dims, int8_t *output)
{
    (void)ctx;
    (void)bias_dims;
    convolve(forward, (geometry_t){params, input_dims, filter_dims}, quantization, input, weights, bias,
             output_dims, output);
}

void hil_convolve_transposed(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *params,
                             const cmsis_nn_per_channel_quant_params *quantization,
                             const cmsis_nn_dims *input_dims, const int8_t *input,
                             const cmsis_nn_dims *filter_dims, const int8_t *weights,
                             const cmsis_nn_dims *bias_dims, const int32_t *bias,
                             const cmsis_nn_dims *output_dims, int8_t *output)
{
    (void)ctx;
    (void)bias_dims;
    convolve(backward, (geometry_t){params, input_dims, filter_dims}, quantization, input, weights, bias,
             output_dims, output);
}
