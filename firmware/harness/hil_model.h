/* How code under test presents itself to the harness. */
#ifndef HIL_MODEL_H
#define HIL_MODEL_H

#include <stdint.h>

/* Sections that let the size report tell these from other constants. */
#define HIL_WEIGHTS      __attribute__((section(".rodata.hil_weights"), aligned(4)))
#define HIL_QUANTIZATION __attribute__((section(".rodata.hil_quantization"), aligned(4)))

/* A stage stays a function of its own, so that it is the same code alone as within a whole inference. */
#define HIL_STAGE __attribute__((noinline))

/* One arena serves every model of an image. The harness fills it with a pattern before each window and
 * watches a guard on either side of the part that the model declares. It is aligned to 16 bytes. */
#define HIL_GUARD_BYTES 32
extern int8_t hil_guarded_arena[];
#define HIL_ARENA (hil_guarded_arena + HIL_GUARD_BYTES)

typedef void (*hil_stage_t)(void);

/* A window holds a model's inputs end to end, and a result its outputs. In the arena each lies wherever it
 * fits best, since they are alive at different times. */
typedef struct {
    int8_t *values;
    uint32_t size; /* bytes */
} hil_tensor_t;

/* What the harness needs to check one layer. A layer writes only these two ranges of the arena. */
typedef struct {
    uint32_t output_at, output_bytes;
    uint32_t scratch_at, scratch_bytes;
    int32_t (*run_for_status)(void); /* the layer itself, or NULL if its kernel returns nothing */
} hil_extents_t;

#define HIL_CHECKS __attribute__((section(".hil_checks")))

typedef struct {
    uint32_t arena_bytes;
    const hil_tensor_t *inputs;
    uint32_t input_size;  /* bytes, of all inputs together */
    uint32_t input_shift; /* from bytes to values: 0 for int8 inputs, 1 for int16 and 2 for int32 */
    const hil_tensor_t *outputs;
    uint32_t output_size;
    void (*quantize)(const float *window); /* writes the inputs */
    hil_stage_t infer;                     /* calls every layer in turn */
    const hil_stage_t *layers;
    uint32_t layer_count;
    const hil_extents_t *extents;             /* one for each layer, or NULL */
    int32_t (*class_of)(const void *outputs); /* of the outputs end to end; NULL if they have no class */
    /* Asks a layer's kernel how many bytes of scratch it needs. Only the host calls it, to plan the arena. */
    int32_t (*scratch_needed)(uint32_t layer);
    /* A model with state keeps it outside the arena. `reset` gives it its first values; NULL without state.
     */
    void (*reset)(void);
    int8_t *state;
    uint32_t state_bytes;
    /* Set instead of the stages for code that cannot be taken apart. It returns the class. */
    int (*classify)(const float *window, int8_t *output);
} hil_model_t;

/* The length of a float window. */
static inline uint32_t hil_input_count(const hil_model_t *model)
{
    return model->input_size >> model->input_shift;
}

extern const hil_model_t *const hil_models[];
extern const uint32_t hil_model_count;

#endif
