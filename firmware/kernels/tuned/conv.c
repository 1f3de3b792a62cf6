/* Convolutions of any size, stride, dilation and padding: finds the windows of each tile of four pixels. */
#include <stdbool.h>

#include "lanes.h"

#ifdef __ARM_FEATURE_DSP

#define TILE_PIXELS 4
#define STEP_BYTES  16 /* two inputs of each pixel, at 16 bits */

/* Tiles that follow one another in the output. conv_tiles.S reads the fields in this order. */
typedef struct {
    const int8_t *windows[TILE_PIXELS]; /* of the first tile */
    const int32_t *gather_list;
    void *columns;
    int32_t advance; /* from a tile's windows to the next tile's */
    int32_t count;
    int8_t *output;
} tiles_t;

void hil_conv_tiles(const hil_filters_t *filters, const tiles_t *tiles);

static inline int32_t first_input(const hil_slide_t *axis, int32_t output)
{
    return output * axis->stride - axis->padding;
}

/* The greatest first input of a window that ends within the image. */
static inline int32_t last_start(const hil_slide_t *axis)
{
    return axis->inputs - 1 - (axis->taps - 1) * axis->dilation;
}

static inline bool is_inside(const hil_slide_t *axis, int32_t start)
{
    return start >= 0 && start <= last_start(axis);
}

/* Most runs are a few bytes long, and a call of memcpy would cost more than the copy. */
static inline void copy_run(int8_t *to, const int8_t *from, int32_t count)
{
    for (; count >= HIL_LANES; count -= HIL_LANES, to += HIL_LANES, from += HIL_LANES) {
        hil_store_lanes(to, hil_load_lanes(from));
    }
    if (count & 2) {
        *to++ = *from++;
        *to++ = *from++;
    }
    if (count & 1) {
        *to = *from;
    }
}

/* The taps from `first` up to `end` lie on the image. */
typedef struct {
    int32_t first;
    int32_t end;
} taps_t;

static inline taps_t taps_on_image(const hil_slide_t *axis, int32_t start)
{
    taps_t taps = {0, axis->taps};

    while (taps.first < taps.end && start + taps.first * axis->dilation < 0) {
        taps.first++;
    }
    while (taps.first < taps.end && start + (taps.end - 1) * axis->dilation >= axis->inputs) {
        taps.end--;
    }
    return taps;
}

/* Copies the part of a window that lies on the image. */
static void copy_window(const hil_geometry_t *g, const int8_t *image, int32_t top, int32_t left,
                        int8_t *patch)
{
    const taps_t rows = taps_on_image(&g->y, top), columns = taps_on_image(&g->x, left);
    const int32_t run_taps = g->x.dilation == 1 ? columns.end - columns.first : 1;
    const int32_t run = run_taps * g->channels, patch_row = g->x.taps * g->channels;
    const int32_t image_row = g->x.inputs * g->channels, image_step = g->y.dilation * image_row;

    for (int32_t column = columns.first; column < columns.end; column += run_taps) {
        int32_t from =
            top * image_row + rows.first * image_step + (left + column * g->x.dilation) * g->channels;
        int32_t to = rows.first * patch_row + column * g->channels;

        for (int32_t row = rows.first; row < rows.end; row++, from += image_step, to += patch_row) {
            copy_run(patch + to, image + from, run);
        }
    }
}

/* For one tile that reaches the padding, or goes on in the next row. */
static void place_one_tile(const hil_tuned_conv_t *layer, const int8_t *image, int32_t y, int32_t x,
                           tiles_t *tiles)
{
    const hil_geometry_t *g = &layer->geometry;
    int32_t top[TILE_PIXELS], left[TILE_PIXELS];
    bool inside = true;

    for (int32_t i = 0; i < TILE_PIXELS; i++) {
        top[i] = first_input(&g->y, y);
        left[i] = first_input(&g->x, x);
        inside = inside && is_inside(&g->y, top[i]) && is_inside(&g->x, left[i]);
        if (++x == g->x.outputs) {
            x = 0;
            y++;
        }
    }
    tiles->count = 1;
    tiles->gather_list = inside ? layer->in_image : layer->in_patch;
    if (inside) {
        for (int32_t i = 0; i < TILE_PIXELS; i++) {
            tiles->windows[i] = image + (top[i] * g->x.inputs + left[i]) * g->channels;
        }
        return;
    }
    const int32_t patch_bytes = g->y.taps * g->x.taps * g->channels;
    int8_t *patch = (int8_t *)tiles->columns + STEP_BYTES * layer->filters.steps;

    memset(patch, layer->input_zero_point, (size_t)(TILE_PIXELS * patch_bytes));
    for (int32_t i = 0; i < TILE_PIXELS; i++, patch += patch_bytes) {
        copy_window(g, image, top[i], left[i], patch);
        tiles->windows[i] = patch;
    }
}

/* Takes as many tiles from this pixel on as lie side by side within the image, or else one. */
static void place_tiles(const hil_tuned_conv_t *layer, const int8_t *image, int32_t pixel, tiles_t *tiles)
{
    const hil_geometry_t *g = &layer->geometry;
    const int32_t y = pixel / g->x.outputs, x = pixel % g->x.outputs;
    const int32_t top = first_input(&g->y, y), left = first_input(&g->x, x);
    const int32_t side_by_side = (last_start(&g->x) - left) / g->x.stride + 1;

    if (!is_inside(&g->y, top) || left < 0 || side_by_side < TILE_PIXELS) {
        place_one_tile(layer, image, y, x, tiles);
        return;
    }
    for (int32_t i = 0; i < TILE_PIXELS; i++) {
        tiles->windows[i] = image + (top * g->x.inputs + left + i * g->x.stride) * g->channels;
    }
    tiles->gather_list = layer->in_image;
    tiles->count = side_by_side / TILE_PIXELS;
}

/* Every tile reads all filters, and SRAM has no wait states. */
static hil_filters_t filters_to_use(const hil_tuned_conv_t *layer, int8_t *scratch)
{
    hil_filters_t filters = layer->filters;

    if (layer->copy_at) {
        filters.packed = memcpy(scratch + layer->copy_at, filters.packed, (size_t)filters.packed_bytes);
    }
    return filters;
}

void hil_tuned_conv(const hil_tuned_conv_t *layer, const int8_t *input, int8_t *output, void *scratch)
{
    const hil_geometry_t g = layer->geometry;
    const hil_filters_t in_use = filters_to_use(layer, scratch), *const filters = &in_use;
    const int32_t pixels = g.y.outputs * g.x.outputs;
    tiles_t tiles;

    tiles.columns = scratch;
    tiles.advance = TILE_PIXELS * g.x.stride * g.channels;
    hil_write_constant_outputs(filters, output, g.batches * pixels);
    for (int32_t batch = 0; batch < g.batches; batch++) {
        const int8_t *image = input + batch * g.y.inputs * g.x.inputs * g.channels;

        for (int32_t pixel = 0; pixel < pixels; pixel += TILE_PIXELS * tiles.count) {
            if (pixel > pixels - TILE_PIXELS) {
                pixel = pixels - TILE_PIXELS; /* the last tile repeats some pixels */
            }
            place_tiles(layer, image, pixel, &tiles);
            tiles.output = output + (batch * pixels + pixel) * filters->channels;
            hil_conv_tiles(filters, &tiles);
        }
    }
    hil_apply_activation(filters->activation, output, g.batches * pixels * filters->channels);
}

#endif
