#include <stddef.h>
#include <string.h>

#include "hil_kernels.h"

void hil_copy(const hil_loop_t *loop, const int8_t *input, int8_t *output)
{
    const hil_axis_t along = loop->row;

    for (int32_t row = 0; row < loop->rows; row++) {
        const hil_offsets_t start = hil_row_start(loop, row);
        const int8_t *from = input + start.first;
        int8_t *to = output + start.second;

        if (along.first_step == 1 && along.second_step == 1) {
            memcpy(to, from, (size_t)along.count);
            continue;
        }
        for (int32_t i = 0; i < along.count; i++) {
            to[i * along.second_step] = from[i * along.first_step];
        }
    }
}
