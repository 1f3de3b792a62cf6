/* Test firmware with many entry points. The tests supply addresses and values, right ones and wrong. */

typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;

#define WORD(address) (*(volatile uint32_t *)(address))
#define NAKED         __attribute__((naked))
#define USED          __attribute__((unused))

#define CYCCNT    WORD(0xE0001004)
#define ICSR      WORD(0xE000ED04)
#define DHCSR     WORD(0xE000EDF0)
#define SYST_CSR  WORD(0xE000E010)
#define SYST_RVR  WORD(0xE000E014)
#define SYST_CVR  WORD(0xE000E018)
#define TIM2_SR   WORD(0x40000010)
#define IWDG_KR   WORD(0x40003000)
#define USART2_SR WORD(0x40004400)
#define USART2_DR WORD(0x40004404)

enum { ORE = 1 << 3, RXNE = 1 << 5, TC = 1 << 6, TXE = 1 << 7, PENDSVSET = 1 << 28 };

volatile uint32_t ticks, events;

uint32_t load(uint32_t address)
{
    return WORD(address);
}

uint32_t load_byte(const volatile uint8_t *address)
{
    return *address;
}

void store(uint32_t address, uint32_t value)
{
    WORD(address) = value;
}

void store_half(volatile uint16_t *address, uint16_t value)
{
    *address = value;
}

void store_byte(volatile uint8_t *address, uint8_t value)
{
    *address = value;
}

NAKED void store_twice(USED uint32_t first, USED uint32_t value, USED uint32_t second, USED uint32_t then)
{
    __asm("str r1, [r0]; str r3, [r2]; bx lr");
}

/* Returns the turns that it took, or `limit`. */
uint32_t await_bits(uint32_t address, uint32_t mask, uint32_t limit)
{
    uint32_t turns = 0;
#pragma nounroll
    while (turns < limit && (WORD(address) & mask) != mask) {
        turns++;
    }
    return turns;
}

#if __ARM_ARCH_ISA_THUMB > 1
/* As GCC compiles a bounded wait: the first read is apart from the loop, which counts down. */
NAKED void await_counting_down(USED uint32_t address, USED uint32_t mask, USED uint32_t turns)
{
    __asm("ldr r3, [r0]; 1: subs r2, #1; beq 2f; ldr r3, [r0]; tst r3, r1; beq 1b; 2: mov r0, r2; bx lr");
}

/* Gives up at a constant. */
NAKED void await_300_turns(USED uint32_t address, USED uint32_t mask)
{
    __asm("movs r2, #0; 1: ldr r3, [r0]; tst r3, r1; bne 2f; adds r2, #1; cmp r2, #300; bne 1b;"
          "2: mov r0, r2; bx lr");
}

NAKED void load_pair(USED uint32_t address)
{
    __asm("ldrd r0, r1, [r0]; bx lr");
}

NAKED void store_pair(USED uint32_t address)
{
    __asm("strd r1, r2, [r0]; bx lr");
}

NAKED void load_many(USED uint32_t address)
{
    __asm("ldm r0!, {r1-r3}; bx lr");
}

NAKED void store_many(USED uint32_t address)
{
    __asm("stmdb r0, {r1-r3}; bx lr");
}

NAKED void load_pair_if(USED uint32_t address, USED uint32_t wanted)
{
    __asm("cmp r1, #0; itt ne; ldrdne r2, r3, [r0]; movne r0, #7; bx lr");
}

NAKED void store_if(USED uint32_t address, USED uint32_t wanted)
{
    __asm("cmp r1, #0; ite ne; strne r1, [r0]; moveq r1, #9; b 1f; 1: movs r0, #1; adds r0, #2; bx lr");
}

NAKED void divide(void)
{
    __asm("udiv r0, r0, r1; bx lr");
}
#endif

/* As words, so that they also assemble for the Cortex-M3: SMLAD r0, r0, r1, r2 and VMOV s0, r0. */
NAKED void multiply_halves(void)
{
    __asm(".inst.w 0xFB202001; bx lr");
}

NAKED void use_fpu(void)
{
    __asm(".inst.w 0xEE000A10; bx lr");
}

/* MOVW r0, #1, which ARMv6-M lacks. */
NAKED void move_wide(void)
{
    __asm(".inst.w 0xF2400001; bx lr");
}

/* VADD.F64 d0, d0, d0 */
NAKED void add_doubles(void)
{
    __asm(".inst.w 0xEE300B00; bx lr");
}

/* MSR MSPLIM, r0, of ARMv8-M, and then a push. */
NAKED void limit_stack(USED uint32_t limit)
{
    __asm(".inst.w 0xF380880A; push {r0, lr}; pop {r0, pc}");
}

NAKED void undefined(void)
{
    __asm("udf #0");
}

NAKED void jump(USED uint32_t target)
{
    __asm("bx r0");
}

NAKED void overflow_stack(void)
{
    __asm("1: push {r0-r7, lr}; b 1b");
}

NAKED void count_up(void)
{
    __asm("movs r0, #1; adds r0, #1; adds r0, #1; adds r0, #1; bx lr");
}

NAKED void hints(void)
{
    __asm("yield; sev; wfe; adds r0, #1; bx lr");
}

NAKED void sleep(void)
{
    __asm("1: wfi; b 1b");
}

void on_hard_fault(void)
{
    __asm volatile("push {r0, r1}; 1: b 1b"); /* a compiled handler also begins by using the stack */
}

uint32_t halt_itself(uint32_t value)
{
    DHCSR = 0xA05F0003;
    __asm volatile("dsb; isb");
    return value + 1;
}

void on_systick(void)
{
    ticks++;
}

/* As HAL_Init and HAL_Delay do it. Returns the cycles spent. */
uint32_t delay(uint32_t period, uint32_t count, uint32_t asleep)
{
    ticks = 0;
    SYST_RVR = period - 1;
    SYST_CVR = 0;
    uint32_t start = CYCCNT;
    SYST_CSR = 7;
    while (ticks < count) {
        if (asleep) {
            __asm volatile("wfi");
        }
    }
    SYST_CSR = 0;
    return CYCCNT - start;
}

void on_svc(void)
{
    ICSR = PENDSVSET;
    __asm volatile("isb");
    events = events << 4 | 1;
}

void on_pendsv(void)
{
    events = events << 4 | 2;
}

void on_usage_fault(void)
{
    __asm volatile("bkpt");
}

/* One hex digit for each thing that happened, in order. */
uint32_t raise_exceptions(void)
{
    events = 0;
    __asm volatile("svc #0; cpsid i" ::: "memory");
    ICSR = PENDSVSET;
    __asm volatile("isb");
    events = events << 4 | 3;
    __asm volatile("cpsie i; isb" ::: "memory");
    return events;
}

/* Stores pairs of an address and a value, without the pauses of one call for each. */
void store_all(const uint32_t *pairs, uint32_t count)
{
    for (; count; count--, pairs += 2) {
        WORD(pairs[0]) = pairs[1];
    }
}

/* Waits for `count` ticks, and meanwhile refreshes the independent watchdog. */
void await_ticks_refreshing(uint32_t count)
{
    for (ticks = 0; ticks < count;) {
        IWDG_KR = 0xAAAA;
    }
}

void on_timer(void)
{
    TIM2_SR = 0;
    ticks++;
}

void send(uint32_t byte, uint32_t count)
{
    while (count--) {
        while (!(USART2_SR & TXE)) {
        }
        USART2_DR = byte++;
    }
}

uint32_t send_and_drain(uint32_t byte, uint32_t count)
{
    uint32_t start = CYCCNT;
    send(byte, count);
    while (!(USART2_SR & TC)) {
    }
    return CYCCNT - start;
}

void send_blindly(void)
{
    USART2_DR = 'a';
    USART2_DR = 'b';
    USART2_DR = 'c';
}

void send_then_store(uint32_t address, uint32_t value)
{
    send('a', 1);
    WORD(address) = value;
}

uint32_t receive(void)
{
    while (!(USART2_SR & RXNE)) {
    }
    return USART2_DR;
}

/* Takes a byte, spends `cycles` on it, and returns SR. */
uint32_t receive_slowly(uint32_t cycles)
{
    receive();
    CYCCNT = 0;
    while (CYCCNT < cycles) {
    }
    return USART2_SR;
}

/* Echoes until the debugger sets `events`. */
void echo(void)
{
    for (events = 0; !events;) {
        if (USART2_SR & (RXNE | ORE)) {
            send(USART2_DR, 1);
        }
    }
}

void on_usart2(void)
{
    events = events << 8 | USART2_DR;
}

uint32_t await_events(uint32_t above)
{
    while (events <= above) {
    }
    return events;
}

void time_sections(uint32_t count)
{
    for (events = 0; events < count; events++) {
        CYCCNT = 0;
    }
}
