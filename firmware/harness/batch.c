#include "batch.h"

#include <stdbool.h>
#include <string.h>

#include "stopwatch.h"

#define WORD sizeof(uint32_t)

static bool quantizes_apart(const request_t *request, const hil_model_t *model)
{
    return request->command == COMMAND_FLOAT && !model->classify;
}

window_bytes_t batch_window_bytes(const request_t *request, const hil_model_t *model)
{
    uint32_t results = 2 * WORD + model->output_size;
    if (request->command == COMMAND_INT8 && model->infer) {
        return (window_bytes_t){model->input_size, results};
    }
    if (request->command == COMMAND_FLOAT && (model->quantize || model->classify)) {
        uint32_t echo = quantizes_apart(request, model) ? WORD + model->input_size : 0;
        return (window_bytes_t){sizeof(float) * hil_input_count(model), results + echo};
    }
    if (request->command == COMMAND_LAYERS && model->infer && request->argument <= model->layer_count) {
        return (window_bytes_t){model->input_size, WORD * request->argument};
    }
    if (request->command == COMMAND_STEP && request->argument < model->layer_count) {
        return (window_bytes_t){WORD, 0}; /* a dummy word takes the place of the window */
    }
    return (window_bytes_t){0, 0};
}

/* Varies along a guard and with the fill, so that an overwrite with any constant is seen. */
static int8_t guard_byte(const request_t *request, uint32_t at)
{
    return (int8_t)(request->fill + 0x3D * at + 1);
}

static void begin_window(const request_t *request, const hil_model_t *model, uint32_t window)
{
    g_progress.window = window;
    memset(HIL_ARENA, request->fill, model->arena_bytes);
    for (uint32_t at = 0; at < HIL_GUARD_BYTES; at++) {
        hil_guarded_arena[at] = HIL_ARENA[model->arena_bytes + at] = guard_byte(request, at);
    }
    g_reply.counter_runs &= stopwatch_restart();
}

static void check_guards(const request_t *request, const hil_model_t *model, uint32_t window, uint32_t layer)
{
    int8_t changed = 0;
    for (uint32_t at = 0; at < HIL_GUARD_BYTES; at++) {
        int8_t guard = guard_byte(request, at);
        changed |= (hil_guarded_arena[at] ^ guard) | (HIL_ARENA[model->arena_bytes + at] ^ guard);
    }
    if (changed && !g_reply.overwriting_window) {
        g_reply.overwriting_window = window + 1;
        g_reply.overwriting_layer = (uint16_t)layer;
    }
}

static void gather(int8_t *gathered, const hil_tensor_t *tensor, uint32_t total_size)
{
    for (uint32_t at = 0; at < total_size; at += tensor->size, tensor++) {
        memcpy(gathered + at, tensor->values, tensor->size);
    }
}

static void run_whole(const request_t *request, const hil_model_t *model)
{
    uint32_t count = request->count;
    uint32_t *cycles = (uint32_t *)g_class + count;
    uint32_t *quantize_cycles = cycles + count;
    int8_t *outputs = (int8_t *)(quantize_cycles + (quantizes_apart(request, model) ? count : 0));
    int8_t *quantized = outputs + count * model->output_size;

    const bool watched = request->argument == WATCH_COUNTER;
    bool disturbed = false;

    for (uint32_t window = 0; window < count; window++) {
        int8_t *output = outputs + window * model->output_size;
        begin_window(request, model, window);
        const uint32_t offset = watched ? stopwatch_begin_watch() : 0;
        if (model->classify) {
            memset(output, request->fill, model->output_size);
            cycles[window] =
                time_classify(model, g_in + window * hil_input_count(model), output, &g_class[window]);
            disturbed |= watched && stopwatch_was_disturbed(offset);
            continue;
        }
        cycles[window] = 0;
        if (request->command == COMMAND_FLOAT) {
            cycles[window] = quantize_cycles[window] =
                time_quantize(model, g_in + window * hil_input_count(model));
            gather(quantized + window * model->input_size, model->inputs, model->input_size);
        } else {
            load_int8_window(model, window);
        }
        cycles[window] += time_stage(model->infer);
        disturbed |= watched && stopwatch_was_disturbed(offset);
        check_guards(request, model, window, 0);
        gather(output, model->outputs, model->output_size);
        g_class[window] = model->class_of ? model->class_of(output) : 0;
    }
    if (disturbed && g_reply.counter_runs) {
        g_reply.counter_runs = COUNTER_DISTURBED;
    }
}

static void run_layers(const request_t *request, const hil_model_t *model)
{
    uint32_t *cycles = (uint32_t *)g_class;
    for (uint32_t window = 0; window < request->count; window++) {
        begin_window(request, model, window);
        load_int8_window(model, window);
        for (uint32_t layer = 0; layer < request->argument; layer++) {
            *cycles++ = time_stage(model->layers[layer]);
            check_guards(request, model, window, layer + 1);
        }
    }
}

void batch_run(const request_t *request, const hil_model_t *model)
{
    if (request->command == COMMAND_STEP) {
        model->layers[request->argument]();
        check_guards(request, model, 0, request->argument + 1);
    } else if (request->command == COMMAND_LAYERS) {
        run_layers(request, model);
    } else {
        run_whole(request, model);
    }
}
