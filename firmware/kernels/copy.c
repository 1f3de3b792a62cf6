#include <stddef.h>
#include <string.h>

#include "hil_kernels.h"
#include "levels.h"

HIL_INLINE void copy(int32_t width, const hil_loop_t *loop, const void *input, void *output)
{
    const hil_axis_t along = loop->row;

    for (int32_t row = 0; row < loop->rows; row++) {
        const hil_offsets_t start = hil_row_start(loop, row);
        const char *from = (const char *)input + start.first * width;
        char *to = (char *)output + start.second * width;

        if (along.first_step == 1 && along.second_step == 1) {
            memcpy(to, from, (size_t)(along.count * width));
            continue;
        }
        for (int32_t i = 0; i < along.count; i++) {
            hil_store(width, to, i * along.second_step, hil_load(width, from, i * along.first_step));
        }
    }
}

void hil_copy(const hil_loop_t *loop, const int8_t *input, int8_t *output)
{
    copy(1, loop, input, output);
}

void hil_copy_s16(const hil_loop_t *loop, const int16_t *input, int16_t *output)
{
    copy(2, loop, input, output);
}

void hil_fill_s16(int16_t *output, int32_t level, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        output[i] = (int16_t)level;
    }
}
