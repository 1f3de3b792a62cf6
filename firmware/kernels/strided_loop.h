/* A strided loop visits the values of two tensors together, row by row, with a step for each along every
 * axis. A step of 0 repeats a value, which is how an operand is broadcast. */
#ifndef HIL_STRIDED_LOOP_H
#define HIL_STRIDED_LOOP_H

#include <stdint.h>

#define HIL_OUTER_AXES 5

typedef struct {
    int32_t count;
    int32_t first_step;
    int32_t second_step;
} hil_axis_t;

typedef struct {
    int32_t rows;
    hil_axis_t row;
    hil_axis_t outer[HIL_OUTER_AXES]; /* innermost first; their counts multiply to rows */
} hil_loop_t;

typedef struct {
    int32_t first;
    int32_t second;
} hil_offsets_t;

static inline hil_offsets_t hil_row_start(const hil_loop_t *loop, int32_t row)
{
    hil_offsets_t start = {0, 0};

    for (const hil_axis_t *axis = loop->outer; row > 0; row /= axis->count, axis++) {
        start.first += row % axis->count * axis->first_step;
        start.second += row % axis->count * axis->second_step;
    }
    return start;
}

#endif
