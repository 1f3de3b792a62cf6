/* The checked pass: runs windows layer by layer, untimed, and looks at what each call did besides its work.
 * hil/link/checks.py is the other side. */
#ifndef HIL_CHECK_H
#define HIL_CHECK_H

#include <stdbool.h>

#include "exchange.h"
#include "hil_model.h"

/* The bytes that one window takes in g_in, or 0 if the model cannot do this. */
uint32_t check_window_bytes(const request_t *request, const hil_model_t *model);
/* Stops at the first finding. Leaves a finding_t at g_class. */
void check_run(const request_t *request, const hil_model_t *model);

/* Guards lie around the variables of the code under test; image.ld places them. */
void variable_guards_write(void);
/* The address of the first byte of a guard that has changed, or 0. */
uint32_t variable_guards_check(void);

/* watched_call.S: returns a bit for each register that the stage failed to preserve, and restores them. */
uint32_t hil_watched_call(hil_stage_t stage);
extern int32_t hil_watched_result; /* what the stage left in r0 */

#endif
