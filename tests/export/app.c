/* A plain application around two exports, with start-up code of its own. */
#include <stddef.h>

#include "first.h"
#include "second.h"

extern uint32_t data_load[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

#define CPACR      (*(volatile uint32_t *)0xE000ED88)
#define FPU_ACCESS (0xFu << 20)

static int16_t inputs[FIRST_INPUT_SIZE + SECOND_INPUT_SIZE], outputs[FIRST_OUTPUT_SIZE + SECOND_OUTPUT_SIZE];

__attribute__((used, noinline)) int main(void)
{
    void *const input = inputs, *const output = outputs; /* of either width */

    first_reset();
    second_reset();
    while (first_run(input, output) == 0 && second_run(input, output) == 0) {
    }
    return 1;
}

void Reset_Handler(void)
{
    const uint32_t *from = data_load;

    for (volatile uint32_t *to = data_start; to < data_end; to++) {
        *to = *from++;
    }
    for (volatile uint32_t *to = bss_start; to < bss_end; to++) {
        *to = 0;
    }
#ifdef __ARM_FP
    CPACR = FPU_ACCESS;
#endif
    main();
}

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {stack_top, Reset_Handler};
