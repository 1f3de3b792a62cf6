/* A user's infer119.c has no layers to run one by one. To profile it, its calls of the dense kernel are
 * renamed to come here, where each is timed. hil/runtime/user_source.py reads the log. */
#include "cmsis_nn_compat.h"
#include "platform.h"

#define MOST_CALLS 16

volatile struct {
    uint32_t count;
    struct {
        uint32_t cycles, macs;
    } calls[MOST_CALLS];
} hil_call_log;

/* Weak, since the file may bring a kernel of its own by that name. */
__attribute__((weak)) arm_cmsis_nn_status hil_timed_dense(
    const cmsis_nn_context *ctx, const cmsis_nn_fc_params *params,
    const cmsis_nn_per_channel_quant_params *quantization, const cmsis_nn_dims *input_dims,
    const int8_t *input, const cmsis_nn_dims *filter_dims, const int8_t *weights,
    const cmsis_nn_dims *bias_dims, const int32_t *bias, const cmsis_nn_dims *output_dims, int8_t *output)
{
    const uint32_t start = cycle_count();
    const arm_cmsis_nn_status status =
        arm_fully_connected_per_channel_s8(ctx, params, quantization, input_dims, input, filter_dims, weights,
                                           bias_dims, bias, output_dims, output);
    const uint32_t cycles = cycle_count() - start;
    const uint32_t call = hil_call_log.count++ % MOST_CALLS;
    hil_call_log.calls[call].cycles = cycles;
    hil_call_log.calls[call].macs = input_dims->n * filter_dims->n * output_dims->c;
    return status;
}
