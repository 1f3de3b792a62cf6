/* The two areas of RAM through which the host and the harness talk, whichever link fills them:
 *
 *     g_request | g_in       a header, then the windows
 *     g_reply   | g_class    a header, then the results
 *
 * hil/link/messages.py is the other side, and docs/links.md has the layout of the results. */
#ifndef HIL_EXCHANGE_H
#define HIL_EXCHANGE_H

#include <stdint.h>

enum command {
    COMMAND_INT8 = 1,   /* run int8 windows */
    COMMAND_FLOAT = 2,  /* quantize float windows, and run them */
    COMMAND_HELLO = 3,  /* say who we are and echo `count` bytes; `argument` is a new baud rate, or 0 */
    COMMAND_LAYERS = 4, /* run the first `argument` layers one by one on int8 windows, timing each */
    COMMAND_STEP = 5,   /* run layer `argument` alone, on the arena as the last request left it */
    /* The checked pass of check.h, whose result is a finding_t. */
    COMMAND_CHECK_INT8 = 6,
    COMMAND_CHECK_FLOAT = 7,
    COMMAND_CHECK_PATTERN = 8, /* each layer reads a pattern, which all around its buffers holds too */
};

/* The `argument` of COMMAND_INT8 and COMMAND_FLOAT that has the cycle counter checked in every window. */
#define WATCH_COUNTER 1u
/* The `counter_runs` of its reply, if the code wrote or stopped the counter. */
#define COUNTER_DISTURBED 2u

enum status { STATUS_DONE = 0, STATUS_DAMAGED = 1, STATUS_REFUSED = 2 };

typedef struct {
    uint32_t go;       /* a debugger sets this last; the UART leaves it 0 */
    uint32_t crc;      /* from `sequence` to the end of the windows */
    uint32_t sequence; /* 0 marks a request made by hand, which needs no CRC */
    uint8_t command;
    uint8_t fill; /* the byte that the arena holds before each window */
    uint16_t model;
    uint32_t count;
    uint32_t argument;
} request_t;

typedef struct {
    uint32_t crc; /* from `sequence` to the end of the results */
    uint32_t sequence;
    uint32_t size; /* of the results, in bytes */
    uint8_t status;
    uint8_t counter_runs;
    uint16_t overwriting_layer;  /* counted from 1, when layers run one by one */
    uint32_t overwriting_window; /* the first to overwrite a guard of the arena, counted from 1; 0 if none */
    uint32_t stack_used;
    uint32_t overwritten_guard; /* the first changed byte of the guards around the variables; 0 if none */
} reply_t;

enum finding_kind {
    FINDING_NONE = 0,
    FINDING_STATUS = 1,    /* `value` is the kernel's status */
    FINDING_REGISTERS = 2, /* `value` has a bit for each register that was not preserved */
    FINDING_VARIABLES = 3, /* `value` is the first changed byte of the guards around the variables */
    FINDING_PAST_OUTPUT = 4,
    FINDING_PAST_SCRATCH = 5,
    FINDING_BEFORE_OUTPUT = 6,
    FINDING_ELSEWHERE = 7, /* in the arena or its guards */
};

#define NO_LAYER 0xFFFFFFFFu /* input quantization, or code that has no layers */

typedef struct {
    uint32_t kind;
    uint32_t window;
    uint32_t layer;
    uint32_t value;
    uint32_t disturbing_layers; /* a bit for each that disturbed the cycle counter; bit 31 for all the rest */
} finding_t;

typedef struct {
    uint8_t image_id[16];
    uint32_t uid[3];
    uint32_t core_hz;
    uint32_t usart_hz;
    uint32_t stack_size;
    uint32_t known_sequence_cycles;
    uint8_t wait_states;
    uint8_t prefetch;
    uint8_t caches;
    uint8_t external_clock;
} identity_t;

/* Values that power-on garbage is unlikely to hold. */
enum state { STATE_IDLE = 0x454C4449, STATE_BUSY = 0x59535542 };

/* For the debugger, which reads it only at start-up and after trouble. A reset does not clear it. */
typedef struct {
    uint32_t state;
    uint32_t window;
    uint32_t layer;    /* in the checked pass */
    uint32_t sequence; /* of the last request that reached the code under test */
    uint32_t starts;   /* since the host zeroed it: more than 1 means that the firmware started again */
} progress_t;

/* A variable of the harness. These lie between g_in and g_reply, far from the stack, the arena and the
 * variables of the code under test. serve_start zeroes them. */
#define HARNESS_STATE __attribute__((section(".noinit.state")))

extern volatile request_t g_request;
extern reply_t g_reply;
extern volatile progress_t g_progress;

/* From sizes.c and the linker script. */
extern float g_in[];
extern int32_t g_class[];
extern const uint32_t hil_in_bytes, hil_class_bytes;
extern uint8_t hil_request_area[], hil_reply_area[], hil_state_start[], hil_state_end[];
extern const uint8_t hil_image_id[16];

#endif
