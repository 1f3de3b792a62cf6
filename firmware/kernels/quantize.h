/* Float windows to levels, bit for bit as hil/model/quantize.py does it. */
#ifndef HIL_QUANTIZE_H
#define HIL_QUANTIZE_H

#include <stdint.h>

typedef enum { HIL_TIES_UP, HIL_TIES_AWAY, HIL_TIES_EVEN } hil_ties_t;

/* For one input of a model. */
typedef struct {
    int32_t count;
    float scale;
    int32_t zero_point;
    hil_ties_t ties;
    const float *mean; /* one for each value, or NULL; the same for deviation */
    const float *deviation;
} hil_quantizer_t;

void hil_quantize(const hil_quantizer_t *quantizer, const float *values, int8_t *output);

/* For an int16 or int32 input: `width` is the size of one value. */
void hil_quantize_wide(const hil_quantizer_t *quantizer, const float *values, void *output, int32_t width);

#endif
