/* The inner loops of the 3x3 depthwise convolution. depthwise.c has the interface.
 *
 * SMLAD needs two inputs of one channel in a word, and an image has four channels of one pixel there. So a
 * strip of eight columns is first widened: each row becomes four words, of two columns each, for each of
 * four channels. A row of three taps then takes one SMLAD and one single multiply. */
#ifdef __ARM_FEATURE_DSP
#include "assembly.h"

#define CHANNEL_BYTES 16
#define ROW_BYTES     64

/* Two columns go down the rows together. A column of padding has a step of 0, and no channel. */
    .global hil_widen_strip
function hil_widen_strip /* r0: columns, r1: channel */
    push    {r4-r11, lr}
    ldm     r0!, {r9-r11} /* widened, bytes, pairs */
1:  ldm     r0!, {r2-r5} /* the left column and its step, then the right */
    mov     r8, r9
    add     lr, r9, r10
    cmp     r3, #0
    it      ne
    addne   r2, r1
    cmp     r5, #0
    it      ne
    addne   r4, r1
    .balign 4
2:  ldr.n   r6, [r2]
    ldr.n   r7, [r4]
    add.n   r2, r3
    add.n   r4, r5
    pkhbt   r12, r6, r7, lsl #16
    pkhtb   r7, r7, r6, asr #16
    sxtb16  r6, r7, ror #8
    str.w   r6, [r8, #3 * CHANNEL_BYTES]
    sxtb16  r7, r7
    str.w   r7, [r8, #2 * CHANNEL_BYTES]
    sxtb16  r6, r12, ror #8
    str.w   r6, [r8, #CHANNEL_BYTES]
    sxtb16  r12, r12
    str.w   r12, [r8], #ROW_BYTES
    cmp.n   r8, lr
    bne.n   2b
    add     r9, #4
    subs    r11, #1
    bne     1b
    pop     {r4-r11, pc}
    .size hil_widen_strip, . - hil_widen_strip

#define widened r0
#define x01     r1
#define x23     r2
#define x45     r3
#define x67     r4
#define w01     r5 /* weights are 256 times their value, as `rescale` needs */
#define w12     r6
#define sum0    r7 /* the bias, until the last of the sums starts from it */
#define sum1    r8
#define sum2    r9
#define sum3    r10
#define sum4    r11
#define sum5    r12
#define output  lr

/* While sums become outputs. */
#define multiplier r1
#define addend     r2
#define shift      r3
#define limit      r4
#define pixel_step r5
#define row_rest   r6 /* from a row's last output to the next row's first */

/* The stack frame. Neighbours are loaded together. */
#define MULTIPLIER  0 /* then the addend, the shift and the limit */
#define PIXEL_STEP  16
#define ROW_REST    20
#define WEIGHTS     24
#define BIAS        48
#define PACKED      52
#define OUTPUT      56
#define WIDENED     60
#define STRIP_BYTES 64
#define LAST_OUTPUT 68 /* the first output of the fourth channel */
#define FRAME_BYTES 76

/* An output whose window begins at the lower half of `left`, and one whose window begins at the upper. */
.macro from_lower sum, left, right, row
    .if \row == 0
    smlad   \sum, \left, w01, sum0
    .else
    smlad   \sum, \left, w01, \sum
    .endif
    smlabt  \sum, \right, w12, \sum
.endm

.macro from_upper sum, left, right, row
    .if \row == 0
    smlad   \sum, \right, w12, sum0
    .else
    smlad   \sum, \right, w12, \sum
    .endif
    smlatb  \sum, \left, w01, \sum
.endm

/* Assembles `line` only in a strip that has the output of this index. */
.macro for_output index, count, line:vararg
    .if \index < \count
    \line
    .endif
.endm

.macro sum_row stride, count, row
    .set .Lcolumns, \stride * (\count - 1) + 3
    ldr.n   x01, [widened, #ROW_BYTES * (\row & 1)]
    ldr.n   x23, [widened, #ROW_BYTES * (\row & 1) + 4]
    .if .Lcolumns > 6
    ldr.n   x45, [widened, #ROW_BYTES * (\row & 1) + 8]
    ldr.n   x67, [widened, #ROW_BYTES * (\row & 1) + 12]
    .elseif .Lcolumns > 4
    ldr.w   x45, [widened, #ROW_BYTES * (\row & 1) + 8]
    .endif
    ldr.n   w01, [sp, #WEIGHTS + 8 * \row]
    ldr.n   w12, [sp, #WEIGHTS + 8 * \row + 4]
    .if \row == 0
    ldr.w   sum0, [sp, #BIAS]
    .elseif \row == 1
    add.w   widened, widened, #2 * ROW_BYTES
    .elseif \stride == 1
    sub.w   widened, widened, #ROW_BYTES
    .endif
    .if \stride == 1
    for_output 5, \count, from_upper sum5, x45, x67, \row
    for_output 4, \count, from_lower sum4, x45, x67, \row
    for_output 3, \count, from_upper sum3, x23, x45, \row
    for_output 2, \count, from_lower sum2, x23, x45, \row
    for_output 1, \count, from_upper sum1, x01, x23, \row
    .else
    for_output 2, \count, from_lower sum2, x45, x67, \row
    for_output 1, \count, from_lower sum1, x23, x45, \row
    .endif
    from_lower sum0, x01, x23, \row
.endm

.macro store index, count, sum, negative_ties
    .if \index < \count
    rescale \sum, multiplier, addend, shift, \negative_ties, limit
    strb.w  \sum, [output]
    .if \index + 1 < \count
    add.w   output, output, pixel_step
    .else
    add.w   output, output, row_rest
    .endif
    .endif
.endm

/* A packed word holds the bytes w0, w1, w1, w2 of one row. */
.macro unpack_weights word, row
    and.w   r12, r11, \word, lsl #8
    str.w   r12, [sp, #WEIGHTS + 8 * \row]
    and.w   \word, \word, r11
    str.w   \word, [sp, #WEIGHTS + 8 * \row + 4]
.endm

/* r7: the channel's packed constants, r8: the bytes of widened rows to pass. */
.macro channels stride, count, negative_ties
    .balign 4
1:  ldm.w   r7!, {r1-r6, r9} /* the rescaling, the weights, the bias */
    add.w   r10, widened, r8
    stm.w   sp, {r1-r3, r10}
    mov.w   r11, #0xFF00FF00
    unpack_weights r4, 0
    unpack_weights r5, 1
    unpack_weights r6, 2
    str.w   r9, [sp, #BIAS]
    str.n   r7, [sp, #PACKED]
    str.n   widened, [sp, #WIDENED]
    str.w   output, [sp, #OUTPUT]
2:  sum_row \stride, \count, 0
    sum_row \stride, \count, 1
    sum_row \stride, \count, 2
    ldm.w   sp, {multiplier-row_rest}
    cmp.w   widened, limit
    store   0, \count, sum0, \negative_ties
    store   1, \count, sum1, \negative_ties
    store   2, \count, sum2, \negative_ties
    store   3, \count, sum3, \negative_ties
    store   4, \count, sum4, \negative_ties
    store   5, \count, sum5, \negative_ties
    bne.w   2b
    ldr.n   r7, [sp, #PACKED]
    ldr.n   widened, [sp, #WIDENED]
    ldr.n   r1, [sp, #OUTPUT]
    ldr.n   r2, [sp, #LAST_OUTPUT]
    ldr.w   r8, [sp, #STRIP_BYTES]
    add.w   output, r1, #1
    adds.n  widened, #CHANNEL_BYTES
    cmp.n   r1, r2
    bne.w   1b
    add.n   sp, #FRAME_BYTES
    pop.w   {r4-r11, pc}
.endm

.macro strip name, stride, count
function \name /* r0: strip, r1: packed, r2: output */
    push    {r4-r11, lr}
    sub     sp, #FRAME_BYTES
    mov     r7, r1
    mov     output, r2
    adds    r2, #3
    str     r2, [sp, #LAST_OUTPUT]
    ldm     r0, {r0-r4} /* widened, rows, pixel_step, row_step, negative_ties */
    lsl     r8, r1, #5 + \stride
    str     r8, [sp, #STRIP_BYTES]
    movs    r5, #\count - 1
    mls     r3, r2, r5, r3
    str     r2, [sp, #PIXEL_STEP]
    str     r3, [sp, #ROW_REST]
    cmp     r4, #0
    bne.w   3f
    channels \stride, \count, 0
    .balign 4
3:  channels \stride, \count, 1
    .size \name, . - \name
.endm

    .global hil_strip_1_1
    strip   hil_strip_1_1, 1, 1
    .global hil_strip_1_2
    strip   hil_strip_1_2, 1, 2
    .global hil_strip_1_3
    strip   hil_strip_1_3, 1, 3
    .global hil_strip_1_4
    strip   hil_strip_1_4, 1, 4
    .global hil_strip_1_5
    strip   hil_strip_1_5, 1, 5
    .global hil_strip_1_6
    strip   hil_strip_1_6, 1, 6
    .global hil_strip_2_1
    strip   hil_strip_2_1, 2, 1
    .global hil_strip_2_2
    strip   hil_strip_2_2, 2, 2
    .global hil_strip_2_3
    strip   hil_strip_2_3, 2, 3
#endif
