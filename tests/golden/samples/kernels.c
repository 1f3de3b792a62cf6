/* A kernel that hil bench knows by its signature, and a function that it knows by its name. */
#include "hil_bench.h"

void plain_dense(const hil_dense_t *layer, const int8_t *input, int8_t *output)
{
    for (int32_t row = 0; row < layer->outputs; row++) {
        int32_t sum = layer->bias[row];
        for (int32_t i = 0; i < layer->inputs; i++) {
            sum += (input[i] + layer->input_offset) * layer->weights[row * layer->inputs + i];
        }
        output[row] = hil_dense_output(layer, row, sum);
    }
}

static volatile int32_t value;
const uint32_t macs_square = 1;

void setup_square(void)
{
    value = 7;
}
void bench_square(void)
{
    value = value * value;
}
int check_square(void)
{
    return value == 49;
}
