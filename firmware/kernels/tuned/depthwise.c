/* The 3x3 depthwise convolution at strides 1 and 2: cuts the image into strips for depthwise_strips.S. */
#include "lanes.h"

#ifdef __ARM_FEATURE_DSP

#define TAPS          3
#define STRIP_COLUMNS 8  /* of inputs */
#define ROW_WORDS     16 /* of a widened row: its columns in four channels, at 16 bits */
#define PACKED_WORDS  7  /* for each channel */

typedef struct {
    const int8_t *top; /* its first channel in the first row to widen */
    int32_t step;      /* to the next row; 0 in the padding */
} column_t;

/* depthwise_strips.S reads the fields in this order. */
typedef struct {
    int32_t *widened; /* the first row that lies on the image */
    int32_t bytes;    /* of the widened rows that lie on the image */
    int32_t pairs;
    column_t columns[STRIP_COLUMNS];
} strip_input_t;

/* Widens the four channels from `channel` on. */
void hil_widen_strip(const strip_input_t *input, int32_t channel);

static inline int32_t clamped(int32_t value, int32_t lowest, int32_t highest)
{
    return value < lowest ? lowest : value > highest ? highest : value;
}

static void pad_rows(int32_t *widened, int32_t first, int32_t end, int32_t zero_point)
{
    for (int32_t i = first * ROW_WORDS; i < end * ROW_WORDS; i++) {
        widened[i] = (int32_t)((uint16_t)zero_point * 0x00010001u);
    }
}

/* Every channel of the strip whose first output is at (y, x). */
static void convolve_strip(const hil_tuned_depthwise_t *layer, const int8_t *image, int32_t y, int32_t x,
                           int32_t width, int8_t *output, int32_t *widened)
{
    const hil_geometry_t *g = &layer->geometry;
    const int32_t channels = g->channels, image_row = g->x.inputs * channels;
    const hil_strip_t strip = {widened, clamped(g->y.outputs - y, 1, layer->strip_rows), channels,
                               g->x.outputs * channels, layer->negative_ties};
    const int32_t top = y * g->y.stride - g->y.padding, left = x * g->x.stride - g->x.padding;
    const int32_t rows = (strip.rows - 1) * g->y.stride + TAPS;
    const int32_t first_row = clamped(-top, 0, rows), end_row = clamped(g->y.inputs - top, first_row, rows);
    const uint32_t padding = hil_in_every_lane(layer->input_zero_point);
    hil_strip_function_t *const sum_strip = x + width < g->x.outputs ? layer->whole_strip : layer->last_strip;
    strip_input_t input;

    pad_rows(widened, 0, first_row, layer->input_zero_point);
    pad_rows(widened, end_row, rows, layer->input_zero_point);
    input.widened = widened + first_row * ROW_WORDS;
    input.bytes = (end_row - first_row) * ROW_WORDS * (int32_t)sizeof *widened;
    input.pairs = ((width - 1) * g->x.stride + TAPS + 1) / 2;
    for (int32_t i = 0; i < 2 * input.pairs; i++) {
        if (input.bytes && left + i >= 0 && left + i < g->x.inputs) {
            input.columns[i] =
                (column_t){image + (top + first_row) * image_row + (left + i) * channels, image_row};
        } else {
            input.columns[i] = (column_t){(const int8_t *)&padding, 0};
        }
    }
    output += y * strip.row_step + x * channels;
    for (int32_t channel = 0; channel < channels; channel += HIL_LANES) {
        if (channel > channels - HIL_LANES) {
            channel = channels - HIL_LANES; /* the last group repeats some channels */
        }
        if (input.bytes) {
            hil_widen_strip(&input, channel);
        }
        sum_strip(&strip, layer->packed + channel * PACKED_WORDS, output + channel);
    }
}

void hil_tuned_depthwise(const hil_tuned_depthwise_t *layer, const int8_t *input, int8_t *output,
                         void *scratch)
{
    const hil_geometry_t *g = &layer->geometry;
    const int32_t whole_width = (STRIP_COLUMNS - TAPS) / g->x.stride + 1;
    const int32_t input_size = g->y.inputs * g->x.inputs * g->channels;
    const int32_t output_size = g->y.outputs * g->x.outputs * g->channels;

    for (int32_t batch = 0; batch < g->batches; batch++) {
        for (int32_t y = 0; y < g->y.outputs; y += layer->strip_rows) {
            for (int32_t x = 0; x < g->x.outputs; x += whole_width) {
                convolve_strip(layer, input + batch * input_size, y, x,
                               clamped(g->x.outputs - x, 1, whole_width), output + batch * output_size,
                               scratch);
            }
        }
    }
    hil_apply_activation(layer->activation, output, g->batches * output_size);
}

#endif
