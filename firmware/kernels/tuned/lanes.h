/* Four int8 values in a word, at any alignment, and the passes over an output that the kernels share. */
#ifndef HIL_LANES_H
#define HIL_LANES_H

#include <string.h>

#include "tuned.h"

#define HIL_LANES 4

/* A structure, so that the compiler never merges two accesses into an LDRD, which needs alignment. */
typedef struct __attribute__((packed, may_alias)) {
    uint32_t word;
} hil_unaligned_t;

static inline uint32_t hil_load_lanes(const int8_t *from)
{
    return ((const hil_unaligned_t *)from)->word;
}

static inline void hil_store_lanes(int8_t *to, uint32_t lanes)
{
    ((hil_unaligned_t *)to)->word = lanes;
}

static inline uint32_t hil_in_every_lane(int32_t level)
{
    return (uint8_t)level * 0x01010101u;
}

#ifdef __ARM_FEATURE_DSP
/* In each lane, `chosen` where a >= b, and `otherwise` elsewhere. */
static inline uint32_t hil_select_lanes(uint32_t a, uint32_t b, uint32_t chosen, uint32_t otherwise)
{
    uint32_t result;

    __asm__("ssub8 %0, %1, %2\n\tsel %0, %3, %4"
            : "=&r"(result)
            : "r"(a), "r"(b), "r"(chosen), "r"(otherwise)
            : "cc");
    return result;
}
#endif

/* Kernels saturate to int8. The few activations that are narrower than that cost this pass. */
static inline void hil_apply_activation(cmsis_nn_activation range, int8_t *values, int32_t count)
{
    if (range.min == INT8_MIN && range.max == INT8_MAX) {
        return;
    }
#ifdef __ARM_FEATURE_DSP
    const uint32_t lowest = hil_in_every_lane(range.min), highest = hil_in_every_lane(range.max);

    for (; count >= HIL_LANES; count -= HIL_LANES, values += HIL_LANES) {
        const uint32_t lanes = hil_load_lanes(values);
        const uint32_t raised = hil_select_lanes(lanes, lowest, lanes, lowest);

        hil_store_lanes(values, hil_select_lanes(raised, highest, highest, raised));
    }
#endif
    for (; count > 0; count--, values++) {
        *values = (int8_t)(*values < range.min ? range.min : *values > range.max ? range.max : *values);
    }
}

/* Comes before the kernel, which then writes the other channels. */
static inline void hil_write_constant_outputs(const hil_filters_t *filters, int8_t *output, int32_t pixels)
{
    for (int32_t pixel = 0; filters->constant_outputs && pixel < pixels; pixel++) {
        memcpy(output + pixel * filters->channels, filters->constant_outputs, (size_t)filters->channels);
    }
}

#endif
