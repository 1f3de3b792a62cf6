/* Products of matrices that CMSIS-NN lacks, in some trees or in all. */
#include "dot_product.h"
#include "rescale.h"

void hil_dense_s16(const hil_dense_s16_t *layer, const int16_t *input, int16_t *output)
{
    for (int32_t row = 0; row < layer->rows; row++, input += layer->inputs) {
        for (int32_t c = 0; c < layer->outputs; c++) {
            const hil_rescale_t by = {layer->quantization.multiplier[c], layer->quantization.shift[c]};
            const int64_t sum = hil_dot_s16(input, layer->weights + c * layer->inputs, layer->inputs);

            *output++ = (int16_t)hil_clamp(hil_rescale_biased(sum, &layer->bias, c, by), layer->activation);
        }
    }
}

/* As the desktop does it: one float64 product for each output, rounded with ties away from zero. */
void hil_dense_s16_float64(const hil_dense_s16_t *layer, const int16_t *input, int16_t *output)
{
    const double far_out = 1 << 20;

    for (int32_t row = 0; row < layer->rows; row++, input += layer->inputs) {
        for (int32_t c = 0; c < layer->outputs; c++) {
            const int64_t sum = hil_dot_s16(input, layer->weights + c * layer->inputs, layer->inputs);
            const double doubled = 2 * ((double)(sum + hil_bias_of(&layer->bias, c)) * layer->scales[c]);
            const int32_t halves = (int32_t)(doubled > far_out    ? far_out
                                             : doubled < -far_out ? -far_out
                                                                  : doubled);

            *output++ = (int16_t)hil_clamp(halves - halves / 2, layer->activation);
        }
    }
}

HIL_INLINE int32_t product_s8(const hil_matmul_params_t *p, const int8_t *first, const int8_t *second)
{
    const hil_axis_t along = p->depth;
    int32_t sum = 0;

    for (int32_t i = 0; i < along.count; i++) {
        sum += (first[i * along.first_step] + p->first_offset) *
               (second[i * along.second_step] + p->second_offset);
    }
    return hil_rescale(sum, p->rescale);
}

HIL_INLINE int32_t product_s16(const hil_matmul_params_t *p, const int16_t *first, const int16_t *second)
{
    const hil_axis_t along = p->depth;
    int64_t sum = 0;

    for (int32_t i = 0; i < along.count; i++) {
        sum += first[i * along.first_step] * second[i * along.second_step];
    }
    return hil_rescale_wide(sum, p->rescale);
}

HIL_INLINE void multiply(int32_t width, const hil_matmul_params_t *params, const hil_loop_t *loop,
                         const void *first, const void *second, void *restrict output)
{
    const hil_axis_t along = loop->row;

    for (int32_t row = 0; row < loop->rows; row++) {
        hil_offsets_t at = hil_row_start(loop, row);

        for (int32_t i = 0; i < along.count;
             i++, at.first += along.first_step, at.second += along.second_step) {
            const int32_t steps = width == 1 ? product_s8(params, (const int8_t *)first + at.first,
                                                          (const int8_t *)second + at.second)
                                             : product_s16(params, (const int16_t *)first + at.first,
                                                           (const int16_t *)second + at.second);

            hil_store(width, output, row * along.count + i,
                      hil_saturate(width, steps + params->output_offset));
        }
    }
}

void hil_batch_matmul(const hil_matmul_params_t *params, const hil_loop_t *loop, const int8_t *first,
                      const int8_t *second, int8_t *output)
{
    multiply(1, params, loop, first, second, output);
}

void hil_batch_matmul_s16(const hil_matmul_params_t *params, const hil_loop_t *loop, const int16_t *first,
                          const int16_t *second, int16_t *output)
{
    multiply(2, params, loop, first, second, output);
}
