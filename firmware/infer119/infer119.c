/* Each classifier is three stages: quantize the window, the hidden layer, the output layer. The harness gets
 * the same stages one by one, so what it checks and times is what classify_a and classify_b run. */
#include "infer119.h"

#include <stddef.h>

#include "classes.h"
#include "cmsis_nn_compat.h"
#include "hil_model.h"
#include "quantize.h"

typedef struct {
    cmsis_nn_context context;
    cmsis_nn_fc_params params;
    cmsis_nn_per_channel_quant_params quantization;
    cmsis_nn_dims input_dims;
    cmsis_nn_dims filter_dims;
    cmsis_nn_dims output_dims;
    const int8_t *weights;
    const int32_t *bias;
} dense_layer_t;

/* Defines a quantizer, two dense_layer_t and the arena's layout for each model that the suite has. */
#include "infer119_weights.h"

static inline int32_t dense(const dense_layer_t *layer, const int8_t *input, int8_t *output)
{
    const cmsis_nn_dims *bias_dims = &layer->output_dims;

    return arm_fully_connected_per_channel_s8(&layer->context, &layer->params, &layer->quantization,
                                              &layer->input_dims, input, &layer->filter_dims, layer->weights,
                                              bias_dims, layer->bias, &layer->output_dims, output);
}

static inline int32_t scratch_needed(const dense_layer_t *layer)
{
#ifdef INFER119_ASKS_SCRATCH
    return arm_fully_connected_per_channel_s8_get_buffer_size(&layer->filter_dims);
#else
    return layer->context.size;
#endif
}

HIL_DEFINE_CLASS_OF(class_of, int8_t, INFER119_CLASSES, 0)

/* Runs the layers one by one, so as to return INFER119_FAILED if a kernel reports an error. */
static int classify(const hil_model_t *model, const float *window, int8_t out[INFER119_CLASSES])
{
    model->quantize(window);
    for (uint32_t layer = 0; layer < model->layer_count; layer++) {
        if (model->extents[layer].run_for_status() != ARM_CMSIS_NN_SUCCESS) {
            return INFER119_FAILED;
        }
    }
    for (int i = 0; i < INFER119_CLASSES; i++) {
        out[i] = model->outputs->values[i];
    }
    return class_of(out);
}

/* The two models differ only in their constants, whose names begin with `name` or `NAME`. */
#define DEFINE_MODEL(name, NAME)                                                                             \
    HIL_STAGE static void quantize_##name(const float *window)                                               \
    {                                                                                                        \
        hil_quantize(name##_quantizers, window, HIL_ARENA);                                                  \
    }                                                                                                        \
    HIL_STAGE static int32_t hidden_layer_##name(void)                                                       \
    {                                                                                                        \
        return dense(&name##_hidden, HIL_ARENA, HIL_ARENA + NAME##_HIDDEN_AT);                               \
    }                                                                                                        \
    HIL_STAGE static int32_t output_layer_##name(void)                                                       \
    {                                                                                                        \
        return dense(&name##_output, HIL_ARENA + NAME##_HIDDEN_AT, HIL_ARENA + NAME##_OUTPUT_AT);            \
    }                                                                                                        \
    static void infer_##name(void)                                                                           \
    {                                                                                                        \
        hidden_layer_##name();                                                                               \
        output_layer_##name();                                                                               \
    }                                                                                                        \
    static const hil_stage_t layers_##name[] = {(hil_stage_t)hidden_layer_##name,                            \
                                                (hil_stage_t)output_layer_##name};                           \
    HIL_CHECKS static const hil_extents_t extents_##name[] = {                                               \
        {NAME##_HIDDEN_AT, NAME##_HIDDEN_BYTES, NAME##_SCRATCH_AT, NAME##_HIDDEN_SCRATCH,                    \
         hidden_layer_##name},                                                                               \
        {NAME##_OUTPUT_AT, INFER119_CLASSES, NAME##_SCRATCH_AT, NAME##_OUTPUT_SCRATCH, output_layer_##name}, \
    };                                                                                                       \
    int32_t hil_model_##name##_scratch_needed(uint32_t layer)                                                \
    {                                                                                                        \
        return scratch_needed(layer == 0 ? &name##_hidden : &name##_output);                                 \
    }                                                                                                        \
    const hil_model_t hil_model_##name = {                                                                   \
        .arena_bytes = NAME##_ARENA_BYTES,                                                                   \
        .inputs = &(const hil_tensor_t){HIL_ARENA, NAME##_INPUTS},                                           \
        .input_size = NAME##_INPUTS,                                                                         \
        .outputs = &(const hil_tensor_t){HIL_ARENA + NAME##_OUTPUT_AT, INFER119_CLASSES},                    \
        .output_size = INFER119_CLASSES,                                                                     \
        .quantize = quantize_##name,                                                                         \
        .infer = infer_##name,                                                                               \
        .layers = layers_##name,                                                                             \
        .layer_count = 2,                                                                                    \
        .extents = extents_##name,                                                                           \
        .class_of = class_of,                                                                                \
        .scratch_needed = hil_model_##name##_scratch_needed,                                                 \
    }

#ifdef A_INPUTS
DEFINE_MODEL(a, A);

int classify_a(const float *features, int8_t out[INFER119_CLASSES])
{
    return classify(&hil_model_a, features, out);
}
#endif

#ifdef B_INPUTS
DEFINE_MODEL(b, B);

int classify_b(const float *spectrum, int8_t out[INFER119_CLASSES])
{
    return classify(&hil_model_b, spectrum, out);
}
#endif
