/* The model, behind every kind of function that users write, and behind some that are wrong. */
#include "application.h"
#ifdef EXTRA_CODE
#include EXTRA_CODE
#endif

/* As in TFLM: set-up places the tensors in an arena, where the output lies over the input. */
typedef struct {
    int type;
    union {
        int8_t *int8;
        float *f;
    } data;
} tensor_t;
static int8_t arena[64];
static tensor_t tensors[2];
tensor_t *input, *output;
static int8_t (*volatile activation)(int8_t);
static volatile int8_t lowest __attribute__((section(".noinit")));

KEPT static int8_t rectify(int8_t level)
{
    return level > ZERO_POINT ? level : ZERO_POINT;
}

KEPT void set_up_model(void)
{
    activation = rectify;
    lowest = ZERO_POINT;
    tensors[0].data.int8 = tensors[1].data.int8 = arena + 16;
    input = &tensors[0];
    output = &tensors[1];
}

KEPT int invoke(const int8_t *in, int8_t *out)
{
    int best = 0;
    for (int i = 0; i < SIZE; i++) {
        out[i] = activation(in[i]);
        best = out[i] > out[best] ? i : best;
    }
    return best;
}

/* Without set-up it faults, as TFLM does. */
KEPT int classify(const int8_t *in, int8_t *out)
{
    return invoke(in, out) + 0 * *(volatile int *)input;
}

/* Without set-up it leaves its outputs unwritten, as ST's code does. */
KEPT int checked(const int8_t *in, int8_t *out)
{
    return input ? invoke(in, out) : -3;
}

KEPT void with_lengths(const int8_t *in, size_t length, int8_t *out, uint8_t capacity)
{
    if (length == SIZE && capacity == SIZE) {
        invoke(in, out);
    }
}

KEPT void output_first(int8_t out[SIZE], const int8_t in[SIZE])
{
    invoke(in, out);
}

KEPT void named_output_first(int8_t *output, int8_t *input)
{
    invoke(input, output);
}

/* All that it needs of the set-up is in RAM that no start-up code clears. */
KEPT void from_noinit(const int8_t *in, int8_t *out)
{
    for (int i = 0; i < SIZE; i++) {
        out[i] = in[i] > lowest ? in[i] : lowest;
    }
}

/* The application runs an inlined copy of it. */
extern INLINED void also_inlined(const int8_t *in, int8_t *out)
{
    invoke(in, out);
}
void (*const keeps_also_inlined)(const int8_t *, int8_t *) __attribute__((used)) = also_inlined;

#ifdef RAM_CODE
KEPT __attribute__((section(".RamFunc"))) void in_ram(const int8_t *in, int8_t *out)
{
    invoke(in, out);
}
#endif

KEPT void of_rows(const int8_t in[2][SIZE / 2], int8_t *out)
{
    invoke((const int8_t *)in, out);
}

#define CONVERTING(name, type, to_level, from_level)                                                         \
    KEPT void name(const type *in, type *out)                                                                \
    {                                                                                                        \
        for (int i = 0; i < SIZE; i++) {                                                                     \
            type value = in[i];                                                                              \
            int level = activation(to_level);                                                                \
            out[i] = from_level;                                                                             \
        }                                                                                                    \
    }
CONVERTING(of_uint8, uint8_t, value - 128, level + 128)
CONVERTING(of_bytes, uint8_t, value, level)
CONVERTING(of_int16, int16_t, value, level)
CONVERTING(too_wide, int16_t, value, level + 256)

KEPT void of_two_inputs(const int8_t *first, const int8_t *second, int8_t *out)
{
    for (int i = 0; i < SIZE + 2; i++) {
        out[i] = i < SIZE ? first[i] : second[i - SIZE];
    }
}

KEPT void for_int16_model(const int16_t *in, int16_t *out)
{
    for (int i = 0; i < SIZE; i++) {
        out[i] = in[i] > 0 ? in[i] : 0;
    }
}

#ifdef __ARM_FP
static int8_t quantize(float value)
{
    float steps = value / SCALE;
    steps = steps > 300 ? 300 : steps < -300 ? -300 : steps;
    int whole = (int)steps, level = whole + (int)(2 * (steps - whole)) + ZERO_POINT;
    return level > 127 ? 127 : level < -128 ? -128 : level;
}
CONVERTING(of_float, float, quantize(value), (level - ZERO_POINT) * SCALE)
CONVERTING(of_float_expanded, float, quantize(value), level *SCALE - ZERO_POINT * SCALE)
CONVERTING(off_level, float, quantize(value), (level - ZERO_POINT) * SCALE * 1.001f)

KEPT void no_floats(const float *in, float *out)
{
    (void)in, (void)out;
}
#endif

int8_t g_in[SIZE], g_out[SIZE], g_small[SIZE - 1];
const int8_t g_constant[SIZE] __attribute__((used)) = {1};
int8_t *data_outs[2] = {0, g_out};
int g_class;

KEPT void over_globals(void)
{
    g_class = invoke(g_in, g_out);
}

KEPT void from_pointer(const int8_t *in)
{
    invoke(in, g_out);
}

KEPT void to_pointer(int8_t *out)
{
    invoke(g_in, out);
}

KEPT void in_arena(void)
{
    invoke(input->data.int8, output->data.int8);
}

KEPT void does_nothing(void)
{
}

KEPT void only_once(void)
{
    static int calls;
    if (calls++ == 0) {
        over_globals();
    }
}

KEPT void forgets_class(void)
{
    invoke(g_in, g_out);
}

KEPT int last_class(const int8_t *in, int8_t *out)
{
    return SIZE - 1 - invoke(in, out);
}

KEPT void waits(const int8_t *in, int8_t *out)
{
    delay_ms(3);
    print("done\n");
    invoke(in, out);
}

KEPT void semihosts(const int8_t *in, int8_t *out)
{
    __asm__ volatile("movs r0, #4; mov r1, %0; bkpt 0xAB" ::"r"("done\n") : "r0", "r1", "memory");
    invoke(in, out);
}

KEPT void sets_clock(const int8_t *in, int8_t *out)
{
    set_clock();
    set_up_model();
    invoke(in, out);
}

KEPT void spin(void)
{
    for (volatile int turn = 0; turn < 300; turn++) {
    }
}

KEPT void slow(const int8_t *in, int8_t *out)
{
    spin();
    invoke(in, out);
}

KEPT void before_output(const int8_t *in, int8_t *out)
{
    invoke(in, out);
    out[-1] = 0;
}

KEPT void of_double(const double *in, double *out)
{
    out[0] = in[0];
}

KEPT void with_flag(const int8_t *in, int8_t *out, _Bool quick)
{
    out[0] = in[quick];
}

KEPT void with_mode(const int8_t *in, int8_t *out, int mode)
{
    out[0] = in[mode];
}

KEPT int of_tensor(tensor_t *tensor)
{
    return tensor->type;
}

KEPT void use_model(void)
{
    int8_t window[SIZE], outputs[SIZE];
    for (int i = 0; i < SIZE; i++) {
        window[i] = g_small[i / 2];
    }
    classify(window, outputs);
    checked(window, outputs);
    also_inlined(window, outputs);
#ifdef RAM_CODE
    in_ram(window, outputs);
#endif
}
