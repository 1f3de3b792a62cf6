/* Cycles of a call, from the DWT, minus the cost of reading the counter. */
#ifndef HIL_STOPWATCH_H
#define HIL_STOPWATCH_H

#include <stdbool.h>
#include <stdint.h>

#include "hil_model.h"

/* Call before each measurement. Returns whether the counter advances. It restarts from 0, so the host can
 * tell from the counter alone how long one window has been running. */
bool stopwatch_restart(void);

uint32_t time_stage(hil_stage_t stage);
uint32_t time_quantize(const hil_model_t *model, const float *window);
uint32_t time_classify(const hil_model_t *model, const float *window, int8_t *output, int32_t *class);

/* Put around an untimed call, these tell whether it wrote or stopped the counter. SysTick counts the same
 * clock and is the reference, so a call that changes SysTick is reported too. */
uint32_t stopwatch_begin_watch(void);
bool stopwatch_was_disturbed(uint32_t offset_at_begin);

/* The cycles of 100 one-cycle instructions: a check of the counter itself. */
uint32_t time_known_sequence(void);

#endif
