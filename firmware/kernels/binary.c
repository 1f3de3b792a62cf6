#include "rescale.h"

/* From two input levels to an output level, before the clamp. */
typedef int32_t operation_t(const hil_binary_params_t *p, int32_t a, int32_t b);

HIL_INLINE int32_t first_on_common_scale(const hil_binary_params_t *p, int32_t a)
{
    return hil_rescale((a + p->first_offset) * (1 << p->left_shift), p->first);
}

HIL_INLINE int32_t second_on_common_scale(const hil_binary_params_t *p, int32_t b)
{
    return hil_rescale((b + p->second_offset) * (1 << p->left_shift), p->second);
}

HIL_INLINE int32_t to_output(const hil_binary_params_t *p, int32_t result)
{
    return hil_rescale(result, p->result) + p->output_offset;
}

HIL_INLINE int32_t add(const hil_binary_params_t *p, int32_t a, int32_t b)
{
    return to_output(p, first_on_common_scale(p, a) + second_on_common_scale(p, b));
}

HIL_INLINE int32_t sub(const hil_binary_params_t *p, int32_t a, int32_t b)
{
    return to_output(p, first_on_common_scale(p, a) - second_on_common_scale(p, b));
}

HIL_INLINE int32_t squared_difference(const hil_binary_params_t *p, int32_t a, int32_t b)
{
    const int32_t difference = first_on_common_scale(p, a) - second_on_common_scale(p, b);

    return to_output(p, difference * difference);
}

HIL_INLINE int32_t mul(const hil_binary_params_t *p, int32_t a, int32_t b)
{
    return to_output(p, (a + p->first_offset) * (b + p->second_offset));
}

HIL_INLINE int32_t prelu(const hil_binary_params_t *p, int32_t a, int32_t slope)
{
    const int32_t steps = a + p->first_offset;

    return steps < 0 ? mul(p, a, slope) : hil_rescale(steps, p->first) + p->output_offset;
}

HIL_INLINE int32_t maximum(const hil_binary_params_t *p, int32_t a, int32_t b)
{
    (void)p;
    return hil_larger(a, b);
}

HIL_INLINE int32_t minimum(const hil_binary_params_t *p, int32_t a, int32_t b)
{
    (void)p;
    return hil_smaller(a, b);
}

HIL_INLINE void apply(int32_t width, operation_t *operation, const hil_binary_params_t *params,
                      const hil_loop_t *loop, const void *first, const void *second, void *restrict output)
{
    const hil_axis_t along = loop->row;
    int32_t written = 0;

    for (int32_t row = 0; row < loop->rows; row++) {
        hil_offsets_t at = hil_row_start(loop, row);

        for (int32_t i = 0; i < along.count; i++) {
            const int32_t level =
                operation(params, hil_load(width, first, at.first), hil_load(width, second, at.second));

            hil_store(width, output, written++, hil_clamp(level, params->activation));
            at.first += along.first_step;
            at.second += along.second_step;
        }
    }
}

void hil_add(const hil_binary_params_t *params, const hil_loop_t *loop, const int8_t *first,
             const int8_t *second, int8_t *output)
{
    apply(sizeof *output, add, params, loop, first, second, output);
}

void hil_sub(const hil_binary_params_t *params, const hil_loop_t *loop, const int8_t *first,
             const int8_t *second, int8_t *output)
{
    apply(sizeof *output, sub, params, loop, first, second, output);
}

void hil_squared_difference(const hil_binary_params_t *params, const hil_loop_t *loop, const int8_t *first,
                            const int8_t *second, int8_t *output)
{
    apply(sizeof *output, squared_difference, params, loop, first, second, output);
}

void hil_mul(const hil_binary_params_t *params, const hil_loop_t *loop, const int8_t *first,
             const int8_t *second, int8_t *output)
{
    apply(sizeof *output, mul, params, loop, first, second, output);
}

void hil_prelu(const hil_binary_params_t *params, const hil_loop_t *loop, const int8_t *first,
               const int8_t *second, int8_t *output)
{
    apply(sizeof *output, prelu, params, loop, first, second, output);
}

void hil_maximum(const hil_binary_params_t *params, const hil_loop_t *loop, const int8_t *first,
                 const int8_t *second, int8_t *output)
{
    apply(sizeof *output, maximum, params, loop, first, second, output);
}

void hil_minimum(const hil_binary_params_t *params, const hil_loop_t *loop, const int8_t *first,
                 const int8_t *second, int8_t *output)
{
    apply(sizeof *output, minimum, params, loop, first, second, output);
}

void hil_add_s16(const hil_binary_params_t *params, const hil_loop_t *loop, const int16_t *first,
                 const int16_t *second, int16_t *output)
{
    apply(sizeof *output, add, params, loop, first, second, output);
}

void hil_sub_s16(const hil_binary_params_t *params, const hil_loop_t *loop, const int16_t *first,
                 const int16_t *second, int16_t *output)
{
    apply(sizeof *output, sub, params, loop, first, second, output);
}

void hil_mul_s16(const hil_binary_params_t *params, const hil_loop_t *loop, const int16_t *first,
                 const int16_t *second, int16_t *output)
{
    apply(sizeof *output, mul, params, loop, first, second, output);
}

void hil_maximum_s16(const hil_binary_params_t *params, const hil_loop_t *loop, const int16_t *first,
                     const int16_t *second, int16_t *output)
{
    apply(sizeof *output, maximum, params, loop, first, second, output);
}

void hil_minimum_s16(const hil_binary_params_t *params, const hil_loop_t *loop, const int16_t *first,
                     const int16_t *second, int16_t *output)
{
    apply(sizeof *output, minimum, params, loop, first, second, output);
}
