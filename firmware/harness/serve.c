#include "serve.h"

#include <stddef.h>
#include <string.h>

#include "batch.h"
#include "check.h"
#include "crc32.h"
#include "exchange.h"
#include "platform.h"
#include "stopwatch.h"

#define FIRST_BAUD 115200u

__attribute__((section(".noinit.exchange.1"))) volatile request_t g_request;
__attribute__((section(".noinit.exchange.3"))) reply_t g_reply;
__attribute__((section(".noinit.progress"))) volatile progress_t g_progress;

HARNESS_STATE static clock_state_t clock;

void serve_start(void)
{
    g_progress.starts++;
    memset(hil_state_start, 0, (uintptr_t)hil_state_end - (uintptr_t)hil_state_start);
    clock = clock_start();
    usart_start(clock.usart_hz, FIRST_BAUD);
    for (uint32_t model = 0; model < hil_model_count; model++) {
        if (hil_models[model]->reset) {
            hil_models[model]->reset();
        }
    }
    g_request = (request_t){0};
    g_progress.state = STATE_IDLE;
}

static bool arrived_whole(const request_t *request, uint32_t size)
{
    const size_t from = offsetof(request_t, sequence);
    return request->sequence == 0 ||
           request->crc == crc32(hil_request_area + from, sizeof *request - from + size);
}

static enum status say_hello(const request_t *request)
{
    if (request->count > hil_in_bytes || sizeof(identity_t) + request->count > hil_class_bytes) {
        return STATUS_REFUSED;
    }
    if (!arrived_whole(request, request->count)) {
        return STATUS_DAMAGED;
    }
    identity_t identity = {
        .core_hz = clock.core_hz,
        .usart_hz = clock.usart_hz,
        .stack_size = stack_size(),
        .known_sequence_cycles = time_known_sequence(),
        .wait_states = (uint8_t)clock.wait_states,
        .prefetch = clock.prefetch,
        .caches = clock.caches,
        .external_clock = clock.external,
    };
    memcpy(identity.image_id, hil_image_id, sizeof identity.image_id);
    chip_read_uid(identity.uid);
    memcpy(g_class, &identity, sizeof identity);
    memcpy((uint8_t *)g_class + sizeof identity, g_in, request->count);
    g_reply.size = sizeof identity + request->count;
    g_reply.counter_runs = stopwatch_restart();
    if (request->argument != 0) {
        usart_start(clock.usart_hz, request->argument);
    }
    return STATUS_DONE;
}

static enum status run_windows(const request_t *request)
{
    if (request->model >= hil_model_count) {
        return STATUS_REFUSED;
    }
    const hil_model_t *model = hil_models[request->model];
    const bool checked = request->command >= COMMAND_CHECK_INT8 && request->command <= COMMAND_CHECK_PATTERN;
    window_bytes_t bytes = checked ? (window_bytes_t){check_window_bytes(request, model), 0}
                                   : batch_window_bytes(request, model);
    if (bytes.in == 0 || request->count > hil_in_bytes / bytes.in ||
        request->count * bytes.out > hil_class_bytes) {
        return STATUS_REFUSED;
    }
    if (!arrived_whole(request, request->count * bytes.in)) {
        return STATUS_DAMAGED;
    }
    g_progress.window = 0;
    g_progress.layer = NO_LAYER;
    g_progress.sequence = request->sequence;
    variable_guards_write();
    stopwatch_restart(); /* or the host would mistake idle time for a hang */
    g_progress.state = STATE_BUSY;
    (checked ? check_run : batch_run)(request, model);
    g_progress.state = STATE_IDLE;
    g_reply.overwritten_guard = variable_guards_check();
    g_reply.size = checked ? sizeof(finding_t) : request->count * bytes.out;
    return STATUS_DONE;
}

void serve_request(void)
{
    const request_t request = g_request;
    g_reply = (reply_t){.counter_runs = true};
    g_reply.status = request.command == COMMAND_HELLO ? say_hello(&request) : run_windows(&request);
    g_request.go = 0; /* in case the code under test ran over the top of the stack */
    g_reply.stack_used = stack_high_water();
    g_reply.sequence = request.sequence;

    const size_t from = offsetof(reply_t, sequence);
    g_reply.crc = crc32(hil_reply_area + from, sizeof g_reply - from + g_reply.size);
}
