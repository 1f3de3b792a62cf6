/* The row functions of hil_tuned_dense. tuned.h has the interface.
 *
 * Outputs are made eight at a time, as four pairs whose weights are packed as conv_tiles.S explains: SMLAD on
 * them sums 256 A + B. B alone takes three instructions for two words, by Winograd's identity:
 *
 *     b0 x0 + b1 x1  =  (b0 + x1) (b1 + x0)  -  b0 b1  -  x0 x1
 *
 * The sum of b0 b1 is in the bias, and that of x0 x1 is taken once for the row. A step has four inputs, and
 * takes 36 cycles for 32 MACs, or 35 if the inputs have been widened.
 *
 * A function's loop over groups must fit the 1 KiB of an STM32's instruction cache. */
#ifdef __ARM_FEATURE_DSP
#include "assembly.h"

#define packed r0
#define input  r1
#define x_even r2
#define x_odd  r3
#define w0     r4
#define w1     r5
#define both0  r6 /* 256 A + B for each pair */
#define lower0 r7 /* B, and the sum of x0 x1 */
#define both1  r8
#define lower1 r9
#define both2  r10
#define lower2 r11
#define both3  r12
#define lower3 lr

/* While sums become outputs. */
#define multiplier r1
#define addend     r2
#define shift      r3 /* a channel's own has its index above the low byte */
#define spare      r4
#define output     r5

/* The stack frame. */
#define RESCALING   0  /* three words, if all channels share them */
#define CORRECTION  12 /* -256 times the sum of x0 x1 */
#define OUTPUT      16
#define INPUT       20
#define INPUT_END   24
#define PACKED_END  28
#define ENTRY       32 /* into the unrolled loop, so that its last turn is a whole one */
#define WHOLE_END   36 /* PACKED_END if the first turn is a whole one too; else 0 */
#define FRAME_BYTES 40

#define STEP_BYTES         104 /* of code; 8 fewer for widened inputs */
#define RESCALING_IN_LAYER 32 /* of a hil_tuned_dense_t; dense.c checks it */

.macro pair both, lower
    smlad   \both, w0, x_even, \both
    smlad   \both, w1, x_odd, \both
    sxtab16 w0, x_odd, w0
    sxtab16 w1, x_even, w1
    smlad   \lower, w0, w1, \lower
.endm

.macro finish_step widened
    .if !\widened
    sxtb16  x_even, x_odd
    sxtb16  x_odd, x_odd, ror #8
    .endif
    pair    both0, lower0
    ldm.w   packed!, {w0, w1}
    pair    both1, lower1
    ldm.w   packed!, {w0, w1}
    pair    both2, lower2
    ldm.w   packed!, {w0, w1}
    pair    both3, lower3
.endm

/* Unless they are widened, `input` is a word before the inputs of a turn. */
.macro turn steps, widened
    .set    .Loffset, 4
    .rept   \steps - 1
    .if \widened
    ldm.n   input!, {x_even, x_odd}
    .else
    ldr.n   x_odd, [input, #.Loffset]
    .endif
    ldm.n   packed!, {w0, w1}
    finish_step \widened
    .set    .Loffset, .Loffset + 4
    .endr
    ldr.n   w0, [sp, #INPUT_END]
    .if \widened
    ldr.w   x_even, [input], #4
    ldr.w   x_odd, [input], #4
    .else
    ldr.w   x_odd, [input, #.Loffset]!
    .endif
    cmp.n   input, w0
    ldm.w   packed!, {w0, w1}
    finish_step \widened
.endm

/* To 256 A and 256 B. `spare` holds the correction. */
.macro separate both, lower
    add.w   \lower, spare, \lower, lsl #8
    sub.w   \both, \both, \lower, asr #8
.endm

.macro separate_pairs
    separate both0, lower0
    separate both1, lower1
    separate both2, lower2
    separate both3, lower3
.endm

/* Both ways to store a group end by resetting `input`, and comparing `packed` with WHOLE_END. */
.macro store_by_channel negative_ties
    ldr.n   spare, [sp, #CORRECTION]
    ldr.n   output, [sp, #OUTPUT]
    separate_pairs
    .irp    sum, both0, lower0, both1, lower1, both2, lower2, both3, lower3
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
    .endr
    ldr.n   spare, [sp, #WHOLE_END]
    ldr.n   input, [sp, #INPUT]
    cmp.w   packed, spare
.endm

.macro rescale_shared sum
    smmla   spare, \sum, multiplier, addend
    asrs.n  spare, shift
    ssat    spare, #8, spare
.endm

.macro store_by_tensor
    ldm.w   sp, {multiplier, addend, shift, spare, output}
    separate_pairs
    .set    .Lchannel, 1
    .irp    sum, lower0, both1, lower1, both2, lower2, both3, lower3
    rescale_shared \sum
    strb.n  spare, [output, #.Lchannel]
    .set    .Lchannel, .Lchannel + 1
    .endr
    rescale_shared both0
    ldr.n   r2, [sp, #WHOLE_END]
    ldr.n   input, [sp, #INPUT]
    strb.w  spare, [output], #8
    cmp.n   packed, r2
    str.n   output, [sp, #OUTPUT]
.endm

/* Adds x0 x1 + x2 x3 of a word of inputs to r7, and leaves them widened. */
.macro sum_products even, word
    sxtb16  \even, \word
    sxtb16  \word, \word, ror #8
    smlad   r7, \even, \word, r7
.endm

/* Over the r9 words at r1, which it passes. They are widened to r3, if that is asked for. */
.macro first_pass widened
    movs    r7, #0
    add     r10, r1, r9, lsl #2
    tst     r9, #1
    beq     1f
    ldr     r5, [r1], #4
    sum_products r4, r5
    .if \widened
    stm     r3!, {r4, r5}
    .endif
    cmp     r1, r10
    beq     2f
    .balign 4
1:  ldr     r5, [r1], #4
    ldr     lr, [r1], #4
    sum_products r4, r5
    sum_products r12, lr
    .if \widened
    stm     r3!, {r4, r5, r12, lr}
    .endif
    cmp     r1, r10
    bne     1b
2:
.endm

/* r0: layer, r1: input, r2: output, r3: scratch. `steps`, in a turn, is a power of 2. */
.macro row name, steps, by_tensor=0, negative_ties=0, widened=0
function \name
    push    {r4-r11, lr}
    ldm     r0, {r6, r8, r9} /* packed, packed_bytes, steps */
    first_pass \widened
    add     r8, r6
    negs    r4, r9
    ands    r4, #\steps - 1 /* the steps that the first turn leaves out */
    ite     eq
    moveq   lr, r8
    movne   lr, #0
    adr.w   r12, .Lturn\@
    movs    r5, #STEP_BYTES - 8 * \widened
    mla     r12, r4, r5, r12
    orr     r12, #1 /* Thumb */
    .if \widened
    sub     r5, r3, r9, lsl #3
    .else
    subs    r3, r1, #4
    add     r4, r9
    sub     r5, r3, r4, lsl #2
    .endif
    push    {r3, r8, r12, lr} /* INPUT_END to WHOLE_END */
    push    {r2, r5}          /* OUTPUT and INPUT */
    lsls    r7, #8
    negs    r7, r7
    adds    r0, #RESCALING_IN_LAYER
    ldm     r0, {r0-r2}
    push    {r0-r2, r7} /* RESCALING and CORRECTION */
    mov     packed, r6
    mov     input, r5
.Lenter\@:
    ldm.w   packed!, {both0-both3, lower3}
    ldr.w   pc, [sp, #ENTRY]

    .balign 4
.Lgroup\@:
    ldm.w   packed!, {both0-both3, lower3}
.Lturn\@:
    turn    \steps, \widened
    bne.w   .Lturn\@
    .if \by_tensor
    store_by_tensor
    .else
    store_by_channel \negative_ties
    .endif
    blo.w   .Lgroup\@
    ldr.n   spare, [sp, #PACKED_END]
    cmp.n   packed, spare
    bne.w   .Lenter\@
    add     sp, #FRAME_BYTES
    pop     {r4-r11, pc}
    .size \name, . - \name
.endm

    .global hil_dense_by_channel
    row     hil_dense_by_channel, 4
    .global hil_dense_by_channel_with_ties
    row     hil_dense_by_channel_with_ties, 4, negative_ties=1
    .global hil_dense_by_tensor
    row     hil_dense_by_tensor, 8, by_tensor=1
    .global hil_dense_by_tensor_widened
    row     hil_dense_by_tensor_widened, 4, by_tensor=1, widened=1
#endif
