/* Runs a batch of windows from g_in through a model, and leaves the results from g_class on. */
#ifndef HIL_BATCH_H
#define HIL_BATCH_H

#include <string.h>

#include "exchange.h"
#include "hil_model.h"

/* The bytes that one window takes in g_in and from g_class on. Both are 0 if the model cannot do this. */
typedef struct {
    uint32_t in, out;
} window_bytes_t;

window_bytes_t batch_window_bytes(const request_t *request, const hil_model_t *model);
void batch_run(const request_t *request, const hil_model_t *model);

/* Copies a window from g_in to the model's inputs. */
static inline void load_int8_window(const hil_model_t *model, uint32_t window)
{
    const int8_t *values = (const int8_t *)g_in + window * model->input_size;
    const hil_tensor_t *input = model->inputs;
    for (uint32_t at = 0; at < model->input_size; at += input->size, input++) {
        memcpy(input->values, values + at, input->size);
    }
}

#endif
