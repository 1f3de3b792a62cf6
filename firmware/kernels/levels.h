/* Tensors of int8, int16 or int32 values. `width` is the size of one value. A kernel that serves several
 * widths is an inline function that gets a constant one, so the compiler removes the choice. */
#ifndef HIL_LEVELS_H
#define HIL_LEVELS_H

#include <stdint.h>

/* Inlining also removes the call of an operation that a kernel's loop takes as a function. */
#define HIL_INLINE static inline __attribute__((always_inline))

HIL_INLINE int32_t hil_load(int32_t width, const void *values, int32_t at)
{
    if (width == 1) {
        return ((const int8_t *)values)[at];
    }
    return width == 2 ? ((const int16_t *)values)[at] : ((const int32_t *)values)[at];
}

HIL_INLINE void hil_store(int32_t width, void *values, int32_t at, int32_t level)
{
    if (width == 1) {
        ((int8_t *)values)[at] = (int8_t)level;
    } else if (width == 2) {
        ((int16_t *)values)[at] = (int16_t)level;
    } else {
        ((int32_t *)values)[at] = level;
    }
}

HIL_INLINE int32_t hil_highest(int32_t width)
{
    return INT32_MAX >> (32 - 8 * width);
}

HIL_INLINE int32_t hil_lowest(int32_t width)
{
    return -hil_highest(width) - 1;
}

#endif
