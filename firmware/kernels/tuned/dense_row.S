/* hil_dense_row: one row of a dense layer, with no scratch. dense.c has the interface.
 *
 * Outputs are made eight at a time, as four pairs whose weights are packed as conv_tiles.S explains. A step
 * takes four inputs: 14 cycles of loads, 10 SXTB16 and 16 SMLAD, for 32 MACs. */
#ifdef __ARM_FEATURE_DSP
#include "assembly.h"

#define packed r0
#define input  r1
#define x      r2
#define x_even r3
#define w0     r4
#define w1     r5
#define both0  r6 /* 256 A + B for each pair */
#define lower0 r7 /* B */
#define both1  r8
#define lower1 r9
#define both2  r10
#define lower2 r11
#define both3  r12
#define lower3 lr

/* While sums become outputs. */
#define output     r1
#define spare      r2
#define multiplier r3
#define addend     r4
#define shift      r5 /* with the channel's index above its low byte */

/* The stack frame. */
#define INPUT       0
#define OUTPUT      4
#define PACKED_END  8
#define INPUT_END   12
#define ENTRY       16 /* into the unrolled loop, so that its last turn is a whole one */
#define FRAME_BYTES 20

#define UNROLLED   4
#define STEP_BYTES 124

.macro two_pairs inputs, both_a, lower_a, both_b, lower_b
    ldm.w   packed!, {w0, w1}
    smlad   \both_a, w0, \inputs, \both_a
    smlad   \both_b, w1, \inputs, \both_b
    sxtb16  w0, w0
    sxtb16  w1, w1
    smlad   \lower_a, w0, \inputs, \lower_a
    smlad   \lower_b, w1, \inputs, \lower_b
.endm

.macro finish_step
    sxtb16  x_even, x
    two_pairs x_even, both0, lower0, both1, lower1
    two_pairs x_even, both2, lower2, both3, lower3
    sxtb16  x, x, ror #8
    two_pairs x, both0, lower0, both1, lower1
    two_pairs x, both2, lower2, both3, lower3
.endm

.macro store sum, negative_ties
    ldm.n   packed!, {multiplier, addend, shift}
    lsrs.n  spare, shift, #8
    .if \negative_ties
    rescale \sum, multiplier, addend, shift, 1, spare
    lsr.w   spare, shift, #8
    strb.w  \sum, [output, spare]
    .else
    add.w   spare, spare, output
    rescale \sum, multiplier, addend, shift, 0, spare
    strb.w  \sum, [spare]
    .endif
.endm

.macro store_pair both, lower, negative_ties
    sub.w   \both, \both, \lower
    store   \both, \negative_ties
    lsl.w   \lower, \lower, #8
    store   \lower, \negative_ties
.endm

.macro start_group
    ldm.w   packed!, {both0-both3, lower3}
    ldr.w   input, [sp, #INPUT]
    ldr.w   pc, [sp, #ENTRY]
.endm

.macro groups negative_ties
.Lsteps\negative_ties:
    .rept UNROLLED - 1
    ldr.w   x, [input], #4
    finish_step
    .endr
    ldr.n   x_even, [sp, #INPUT_END]
    ldr.w   x, [input], #4
    cmp.n   input, x_even
    finish_step
    bne.w   .Lsteps\negative_ties

    ldr.w   output, [sp, #OUTPUT]
    store_pair both0, lower0, \negative_ties
    store_pair both1, lower1, \negative_ties
    store_pair both2, lower2, \negative_ties
    store_pair both3, lower3, \negative_ties
    ldr.n   spare, [sp, #PACKED_END]
    cmp.n   packed, spare
    beq.w   .Lreturn
    start_group
.endm

    .global hil_dense_row
function hil_dense_row /* r0: filters, r1: input, r2: output */
    push    {r4-r11, lr}
    ldm     r0, {r0, r3-r6} /* packed, packed_bytes, steps, channels, negative_ties */
    add     r3, r0
    negs    r5, r4
    add     r4, r1, r4, lsl #2
    and     r5, r5, #UNROLLED - 1 /* the steps that the first turn leaves out */
    adr.w   r7, .Lsteps0
    cbz     r6, 1f
    adr.w   r7, .Lsteps1
1:  movs    r6, #STEP_BYTES
    mla     r5, r5, r6, r7
    adds    r5, #1 /* Thumb */
    push    {r1-r5}
    start_group
.Lreturn:
    add     sp, #FRAME_BYTES
    pop     {r4-r11, pc}

    .balign 4
    groups  0
    groups  1
    .size hil_dense_row, . - hil_dense_row
#endif
