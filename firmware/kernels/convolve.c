/* Plain convolutions for the forms that not every CMSIS-NN tree has. They differ only in their types, and in
 * which input lies under a tap of the filter. */
#include "dot_product.h"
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
HIL_INLINE int64_t accumulate(int32_t width, locate_t *locate, geometry_t g, const char *input,
                              const int8_t *filter, int32_t y, int32_t x)
{
    const cmsis_nn_conv_params *p = g.params;
    int32_t sum = 0;
    int64_t wide_sum = 0;

    for (int32_t tap_y = 0; tap_y < g.filter->h; tap_y++) {
        const int32_t in_y = locate(y, tap_y * p->dilation.h, p->stride.h, p->padding.h);

        for (int32_t tap_x = 0; tap_x < g.filter->w; tap_x++, filter += g.filter->c) {
            const int32_t in_x = locate(x, tap_x * p->dilation.w, p->stride.w, p->padding.w);

            if (in_y < 0 || in_y >= g.input->h || in_x < 0 || in_x >= g.input->w) {
                continue;
            }
            const void *pixel = input + (in_y * g.input->w + in_x) * g.input->c * width;

            if (width == 2) {
                wide_sum += hil_dot_s16(pixel, filter, g.filter->c);
                continue;
            }
            for (int32_t c = 0; c < g.filter->c; c++) {
                sum += (hil_load(1, pixel, c) + p->input_offset) * filter[c];
            }
        }
    }
    return width == 2 ? wide_sum : sum;
}

HIL_INLINE void convolve(int32_t width, locate_t *locate, geometry_t g,
                         const cmsis_nn_per_channel_quant_params *quantization, const void *input,
                         const int8_t *weights, const hil_bias_t *bias, const cmsis_nn_dims *output_dims,
                         void *restrict output)
{
    const int32_t filter_size = g.filter->h * g.filter->w * g.filter->c;
    const int32_t filters_per_group = output_dims->c / (g.input->c / g.filter->c);
    const char *image = input;
    int32_t written = 0;

    for (int32_t batch = 0; batch < g.input->n;
         batch++, image += g.input->h * g.input->w * g.input->c * width) {
        for (int32_t at = 0; at < output_dims->h * output_dims->w; at++) {
            for (int32_t c = 0; c < output_dims->c; c++) {
                const hil_rescale_t by = {quantization->multiplier[c], quantization->shift[c]};
                const char *group = image + c / filters_per_group * g.filter->c * width;
                const int64_t sum = accumulate(width, locate, g, group, weights + c * filter_size,
                                               at / output_dims->w, at % output_dims->w);
                const int32_t level = hil_rescale_biased(sum, bias, c, by) + g.params->output_offset;

                hil_store(width, output, written++, hil_clamp(level, g.params->activation));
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
    convolve(1, forward, (geometry_t){params, input_dims, filter_dims}, quantization, input, weights,
             &(hil_bias_t){.narrow = bias}, output_dims, output);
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
    convolve(1, backward, (geometry_t){params, input_dims, filter_dims}, quantization, input, weights,
             &(hil_bias_t){.narrow = bias}, output_dims, output);
}

void hil_convolve_s16(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *params,
                      const cmsis_nn_per_channel_quant_params *quantization, const cmsis_nn_dims *input_dims,
                      const int16_t *input, const cmsis_nn_dims *filter_dims, const int8_t *weights,
                      const cmsis_nn_dims *bias_dims, const hil_bias_t *bias,
                      const cmsis_nn_dims *output_dims, int16_t *output)
{
    (void)ctx;
    (void)bias_dims;
    convolve(2, forward, (geometry_t){params, input_dims, filter_dims}, quantization, input, weights, bias,
             output_dims, output);
}
