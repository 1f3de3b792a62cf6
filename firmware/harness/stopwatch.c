#include "stopwatch.h"

#include "cortex_m.h"
#include "exchange.h"
#include "platform.h"

/* Each measurement is a function of its own, so that the compiler moves no other work between the reads.
 * Unsigned subtraction is right across a wrap of the counter. */
#define MEASUREMENT __attribute__((noinline))

/* What the bus and the debugger's polls can put between two loads. */
#define MOST_DRIFT_CYCLES 24u

HARNESS_STATE static uint32_t read_cost;

MEASUREMENT static uint32_t time_nothing(void)
{
    uint32_t start = cycle_count();
    return cycle_count() - start;
}

bool stopwatch_restart(void)
{
    watchdog_refresh();
    cycle_counter_restart();
    uint32_t start = cycle_count();
    time_nothing(); /* brings its code into the flash cache */
    read_cost = time_nothing();
    return cycle_count() != start;
}

MEASUREMENT uint32_t time_stage(hil_stage_t stage)
{
    uint32_t start = cycle_count();
    stage();
    return cycle_count() - start - read_cost;
}

MEASUREMENT uint32_t time_quantize(const hil_model_t *model, const float *window)
{
    uint32_t start = cycle_count();
    model->quantize(window);
    return cycle_count() - start - read_cost;
}

MEASUREMENT uint32_t time_classify(const hil_model_t *model, const float *window, int8_t *output,
                                   int32_t *class)
{
    uint32_t start = cycle_count();
    int answer = model->classify(window, output);
    uint32_t cycles = cycle_count() - start - read_cost;
    *class = answer;
    return cycles;
}

#if HAS_CYCCNT

MEASUREMENT static uint32_t time_additions(void)
{
    uint32_t start, end, sum = 0;
    __asm__ volatile("ldr %0, [%3]\n"
                     ".rept 100\n adds %2, #1\n .endr\n"
                     "ldr %1, [%3]"
                     : "=&l"(start), "=&l"(end), "+l"(sum)
                     : "l"(&DWT_CYCCNT)
                     : "cc", "memory");
    return end - start - read_cost;
}

/* SysTick counts down, so the sum stays the same in its low 24 bits for as long as both counters run.
 * The two loads share one word of code, so that no cache miss can come between them. */
MEASUREMENT static uint32_t counter_offset(void)
{
    uint32_t cycles, ticks;
    __asm__ volatile(".balign 4\n ldr %0, [%2]\n ldr %1, [%3]"
                     : "=&l"(cycles), "=l"(ticks)
                     : "l"(&DWT_CYCCNT), "l"(&SYST_CVR)
                     : "memory");
    return cycles + ticks;
}

uint32_t stopwatch_begin_watch(void)
{
    SYST_RVR = SYST_MAX;
    SYST_CVR = 0;
    SYST_CSR = SYST_CSR_CLKSOURCE | SYST_CSR_ENABLE;
    synchronize();
    return DEMCR & DEMCR_TRCENA ? counter_offset() : 0;
}

bool stopwatch_was_disturbed(uint32_t offset_at_begin)
{
    const bool enabled = (DEMCR & DEMCR_TRCENA) && (DWT_CTRL & DWT_CTRL_CYCCNTENA);
    const bool agrees = enabled && ((counter_offset() - offset_at_begin + MOST_DRIFT_CYCLES) & SYST_MAX) <=
                                       2 * MOST_DRIFT_CYCLES;
    SYST_CSR = 0;
    return !agrees;
}

#else

MEASUREMENT static uint32_t time_additions(void)
{
    uint32_t sum;
    const uint32_t start = cycle_count();
    __asm__ volatile(".syntax unified\n.rept 100\n adds %0, #1\n .endr" : "=l"(sum) : : "cc", "memory");
    return cycle_count() - start - read_cost;
}

/* The count is moved half way to its wrap, so that it ends lower even if a long call zeroes it. */
uint32_t stopwatch_begin_watch(void)
{
    SYST_RVR = SYST_MAX / 2;
    SYST_CVR = 0;
    synchronize(); /* it reloads in the next cycle */
    SYST_RVR = SYST_MAX;
    return cycle_count();
}

/* With no second counter to compare, this sees changed settings, masked wraps, and a count that fell. */
bool stopwatch_was_disturbed(uint32_t count_at_begin)
{
    uint32_t primask;
    __asm__ volatile("mrs %0, primask" : "=r"(primask));
    return primask != 0 || SYST_RVR != SYST_MAX ||
           (SYST_CSR & SYST_CSR_COUNTING_WRAPS) != SYST_CSR_COUNTING_WRAPS || cycle_count() < count_at_begin;
}

#endif

uint32_t time_known_sequence(void)
{
    stopwatch_restart();
    time_additions(); /* brings its code into the flash cache */
    return time_additions();
}
