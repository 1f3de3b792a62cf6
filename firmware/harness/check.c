#include "check.h"

#include <stddef.h>

#include "batch.h"
#include "stopwatch.h"

#define WORD       sizeof(uint32_t)
#define NEAR_BYTES 4u /* a change this close to a buffer is taken for an overrun of it */
#define FINDING    (*(finding_t *)g_class)

/* A window's memory with a guard on either side, and the parts of it that one call may write. */
typedef struct {
    uint8_t *start, *end;
    uint8_t *output, *output_end;
    uint8_t *scratch, *scratch_end;
} memory_t;

/* Digests of what a call may not write, in the order of the findings from FINDING_PAST_OUTPUT on. */
#define DIGESTS 4u

extern uint8_t hil_guard_0[], hil_guard_0_end[], hil_guard_1[], hil_guard_1_end[], hil_guard_2[],
    hil_guard_2_end[];

static const struct {
    uint8_t *start, *end;
} variable_guards[] = {
    {hil_guard_0, hil_guard_0_end},
    {hil_guard_1, hil_guard_1_end},
    {hil_guard_2, hil_guard_2_end},
};
#define VARIABLE_GUARDS (sizeof variable_guards / sizeof variable_guards[0])

/* The arguments of the two calls that take some, since hil_watched_call passes none. */
HARNESS_STATE static struct {
    const hil_model_t *model;
    const float *window;
    int8_t *output;
} pending;

/* Varies along the memory, so that an overwrite with any constant value is seen. */
static uint8_t pattern_at(const uint8_t *byte)
{
    return (uint8_t)(0x3D * (uintptr_t)byte + 0x5B);
}

static void write_pattern(uint8_t *start, const uint8_t *end, uint8_t flipped)
{
    for (uint8_t *byte = start; byte < end; byte++) {
        *byte = pattern_at(byte) ^ flipped;
    }
}

void variable_guards_write(void)
{
    for (uint32_t guard = 0; guard < VARIABLE_GUARDS; guard++) {
        write_pattern(variable_guards[guard].start, variable_guards[guard].end, 0);
    }
}

uint32_t variable_guards_check(void)
{
    for (uint32_t guard = 0; guard < VARIABLE_GUARDS; guard++) {
        for (const uint8_t *byte = variable_guards[guard].start; byte < variable_guards[guard].end; byte++) {
            if (*byte != pattern_at(byte)) {
                return (uintptr_t)byte;
            }
        }
    }
    return 0;
}

/* The factor is odd, so a change to any one word changes the result. */
static uint32_t digest_range(uint32_t digest, const uint8_t *from, const uint8_t *to)
{
    typedef uint32_t __attribute__((may_alias)) word_t;
    const uint32_t factor = 0x01000193u;

    while (from < to && (uintptr_t)from % WORD != 0) {
        digest = digest * factor + *from++;
    }
    for (; from + WORD <= to; from += WORD) {
        digest = digest * factor + *(const word_t *)(const void *)from;
    }
    while (from < to) {
        digest = digest * factor + *from++;
    }
    return digest;
}

static const uint8_t *lower(const uint8_t *one, const uint8_t *other)
{
    return one < other ? one : other;
}

static const uint8_t *higher(const uint8_t *one, const uint8_t *other)
{
    return one > other ? one : other;
}

/* Of the bytes between two addresses that belong to neither the output nor the scratch. */
static uint32_t digest_forbidden(const memory_t *memory, const uint8_t *from, const uint8_t *to)
{
    const bool output_first = memory->output < memory->scratch;
    const uint8_t *first = output_first ? memory->output : memory->scratch;
    const uint8_t *first_end = output_first ? memory->output_end : memory->scratch_end;
    const uint8_t *second = output_first ? memory->scratch : memory->output;
    const uint8_t *second_end = output_first ? memory->scratch_end : memory->output_end;

    uint32_t digest = digest_range(0, from, lower(to, first));
    digest = digest_range(digest, higher(from, first_end), lower(to, second));
    return digest_range(digest, higher(from, second_end), to);
}

static void take_digests(const memory_t *memory, uint32_t digests[DIGESTS])
{
    const uint32_t near_scratch = memory->scratch < memory->scratch_end ? NEAR_BYTES : 0;
    digests[0] = digest_forbidden(memory, memory->output_end, memory->output_end + NEAR_BYTES);
    digests[1] = digest_forbidden(memory, memory->scratch_end, memory->scratch_end + near_scratch);
    digests[2] = digest_forbidden(memory, memory->output - NEAR_BYTES, memory->output);
    digests[3] = digest_forbidden(memory, memory->start, memory->end);
}

static memory_t memory_of(int8_t *guarded, uint32_t bytes, const hil_extents_t *extents)
{
    uint8_t *base = (uint8_t *)guarded + HIL_GUARD_BYTES;
    uint8_t *output = base + extents->output_at;
    uint8_t *scratch = extents->scratch_bytes ? base + extents->scratch_at : base + bytes;
    return (memory_t){
        .start = (uint8_t *)guarded,
        .end = base + bytes + HIL_GUARD_BYTES,
        .output = output,
        .output_end = output + extents->output_bytes,
        .scratch = scratch,
        .scratch_end = scratch + extents->scratch_bytes,
    };
}

static bool found(enum finding_kind kind, uint32_t value)
{
    FINDING.kind = kind;
    FINDING.window = g_progress.window;
    FINDING.layer = g_progress.layer;
    FINDING.value = value;
    return true;
}

/* Makes one call, and returns whether it did anything wrong. */
static bool check_call(uint32_t layer, hil_stage_t stage, bool returns_status, const memory_t *memory)
{
    uint32_t before[DIGESTS], after[DIGESTS];

    g_progress.layer = layer;
    take_digests(memory, before);
    const uint32_t offset = stopwatch_begin_watch();
    const uint32_t registers = hil_watched_call(stage);
    if (stopwatch_was_disturbed(offset) && g_reply.counter_runs) {
        FINDING.disturbing_layers |= 1u << (layer < 31 ? layer : 31);
    }
    take_digests(memory, after);

    if (returns_status && hil_watched_result != 0) {
        return found(FINDING_STATUS, (uint32_t)hil_watched_result);
    }
    if (registers != 0) {
        return found(FINDING_REGISTERS, registers);
    }
    const uint32_t overwritten = variable_guards_check();
    if (overwritten != 0) {
        return found(FINDING_VARIABLES, overwritten);
    }
    for (uint32_t part = 0; part < DIGESTS; part++) {
        if (before[part] != after[part]) {
            return found((enum finding_kind)(FINDING_PAST_OUTPUT + part), 0);
        }
    }
    return false;
}

static void call_quantize(void)
{
    pending.model->quantize(pending.window);
}

static void call_classify(void)
{
    pending.model->classify(pending.window, pending.output);
}

/* Code with no layers gets an output between two guards, behind the finding. */
static bool check_classify(const hil_model_t *model, uint8_t flipped)
{
    int8_t *guarded = (int8_t *)(&FINDING + 1);
    const hil_extents_t extents = {.output_bytes = model->output_size};
    const memory_t memory = memory_of(guarded, model->output_size, &extents);

    write_pattern(memory.start, memory.end, flipped);
    pending.output = (int8_t *)memory.output;
    return check_call(NO_LAYER, call_classify, false, &memory);
}

static bool check_layers(const request_t *request, const hil_model_t *model, uint32_t window, uint8_t flipped)
{
    const hil_extents_t whole_arena = {.output_bytes = model->arena_bytes};
    const memory_t arena = memory_of(hil_guarded_arena, model->arena_bytes, &whole_arena);

    write_pattern(arena.start, arena.end, flipped);
    if (request->command == COMMAND_CHECK_INT8) {
        load_int8_window(model, window);
    } else if (request->command == COMMAND_CHECK_FLOAT &&
               check_call(NO_LAYER, call_quantize, false, &arena)) {
        return true;
    }
    for (uint32_t layer = 0; layer < model->layer_count; layer++) {
        const hil_extents_t *extents = &model->extents[layer];
        const memory_t memory = memory_of(hil_guarded_arena, model->arena_bytes, extents);
        bool returns_status = extents->run_for_status != NULL;
        const hil_stage_t stage =
            returns_status ? (hil_stage_t)extents->run_for_status : model->layers[layer];

        if (request->command == COMMAND_CHECK_PATTERN) {
            write_pattern(arena.start, arena.end, flipped);
            returns_status = false; /* a kernel may refuse data that no model gives it */
        }
        if (check_call(layer, stage, returns_status, &memory)) {
            return true;
        }
    }
    return false;
}

uint32_t check_window_bytes(const request_t *request, const hil_model_t *model)
{
    const uint32_t float_bytes = sizeof(float) * hil_input_count(model);
    if (model->classify) {
        const bool fits = sizeof(finding_t) + 2 * HIL_GUARD_BYTES + model->output_size <= hil_class_bytes;
        return request->command == COMMAND_CHECK_FLOAT && fits ? float_bytes : 0;
    }
    if (!model->extents) {
        return 0;
    }
    if (request->command == COMMAND_CHECK_FLOAT) {
        return model->quantize ? float_bytes : 0;
    }
    /* A dummy word takes the place of a window of the pattern. */
    return request->command == COMMAND_CHECK_INT8 ? model->input_size : WORD;
}

void check_run(const request_t *request, const hil_model_t *model)
{
    FINDING = (finding_t){.kind = FINDING_NONE};
    pending.model = model;
    for (uint32_t window = 0; window < request->count; window++) {
        /* Every other window has the opposite pattern, so no stray write can leave both unchanged. */
        const uint8_t flipped = window % 2 ? 0xFF : 0;

        g_progress.window = window;
        g_reply.counter_runs &= stopwatch_restart();
        pending.window = g_in + window * hil_input_count(model);
        if (model->classify ? check_classify(model, flipped)
                            : check_layers(request, model, window, flipped)) {
            return;
        }
    }
}
