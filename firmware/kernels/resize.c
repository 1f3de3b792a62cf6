#include "hil_kernels.h"

#define WEIGHT_BITS 10

static inline int32_t blend(int32_t low, int32_t high, int32_t weight)
{
    return low * (1 << WEIGHT_BITS) + (high - low) * weight;
}

void hil_resize_bilinear(const hil_resize_t *resize, const int8_t *input, int8_t *output)
{
    const int32_t one = 1 << 2 * WEIGHT_BITS;

    for (int32_t y = 0; y < resize->rows; y++) {
        const int32_t *down = resize->row_taps + HIL_TAP_FIELDS * y;

        for (int32_t x = 0; x < resize->columns; x++) {
            const int32_t *across = resize->column_taps + HIL_TAP_FIELDS * x;
            const int32_t left = across[HIL_TAP_LOW], right = across[HIL_TAP_HIGH];
            const int8_t *above = input + down[HIL_TAP_LOW], *below = input + down[HIL_TAP_HIGH];

            for (int32_t c = 0; c < resize->channels; c++, above++, below++) {
                const int32_t sum =
                    blend(blend(above[left], above[right], across[HIL_TAP_WEIGHT]),
                          blend(below[left], below[right], across[HIL_TAP_WEIGHT]), down[HIL_TAP_WEIGHT]);

                *output++ = (int8_t)((sum + (sum > 0 ? one : -one) / 2) / one);
            }
        }
    }
}
