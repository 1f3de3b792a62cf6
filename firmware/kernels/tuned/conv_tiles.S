/* hil_conv_tiles: every output channel for tiles of four pixels. conv.c has the interface.
 *
 * A tile's four windows are gathered into columns of 16-bit inputs. Channels are then made two at a time. Each
 * half of a word of weights holds 256 a + b, where a is a weight of the upper channel and b of the lower. SMLAD
 * on the word as it is sums 256 A + B, and one SXTB16 gives the operand for B. The difference is 256 A.
 *
 * A step takes two inputs of four pixels: 7 cycles of loads, one SXTB16 and 8 SMLAD, for 16 MACs. Weights in
 * flash cost one more, since a load from there does not overlap one from SRAM. */
#ifdef __ARM_FEATURE_DSP
#include "assembly.h"

#define packed  r0
#define columns r1
#define x0      r2
#define x1      r3
#define both    r4
#define lower   r5
#define both0   r8 /* 256 A + B for each pixel */
#define both1   r10
#define both2   r12
#define both3   r6
#define lower0  r9 /* B */
#define lower1  r11
#define lower2  lr
#define lower3  r7

/* While sums become outputs. */
#define output     r1
#define pixel_step r2
#define multiplier r3
#define addend     r4
#define shift      r5 /* with the channel's index above its low byte */

/* While the columns are gathered. */
#define list    r0
#define window0 r2
#define window1 r3
#define window2 r4
#define window3 r5
#define offset  r6
#define offset2 r7

/* The stack frame. It begins with a copy of tiles_t. */
#define WINDOWS     0
#define LIST        16
#define COLUMNS     20
#define ADVANCE     24
#define TILES_LEFT  28
#define OUTPUT      32
#define PACKED      36
#define PACKED_END  40
#define LAST_STEP   44 /* where the columns of the last step begin */
#define PIXEL_STEP  48
#define ENTRY       52 /* into the unrolled loop, so that its last turn is a whole one */
#define FRAME_BYTES 60

#define UNROLLED   8 /* steps. With the rescaling and the gathering they fit a 1 KiB instruction cache */
#define STEP_BYTES 52

.macro multiply both_a, lower_a, both_b, lower_b
    smlad   \both_a, both, x0, \both_a
    smlad   \lower_a, lower, x0, \lower_a
    smlad   \both_b, both, x1, \both_b
    smlad   \lower_b, lower, x1, \lower_b
.endm

/* Single loads overlap each other, where LDM does not. */
.macro start_step
    ldr.w   both, [packed], #4
    ldr.n   x0, [columns, #8]
    ldr.n   x1, [columns, #12]
.endm

.macro finish_step
    sxtb16  lower, both
    multiply both2, lower2, both3, lower3
    ldr.w   x1, [columns, #4]
    ldr.w   x0, [columns], #16
    multiply both0, lower0, both1, lower1
.endm

/* The last pixel's sums hold the biases, and start the others. */
.macro first_step
    ldr.n   columns, [sp, #COLUMNS]
    ldm.n   packed!, {both, both3, lower3}
    ldm.w   columns!, {x0, x1}
    sxtb16  lower, both
    smlad   both0, both, x0, both3
    smlad   lower0, lower, x0, lower3
    smlad   both1, both, x1, both3
    smlad   lower1, lower, x1, lower3
    ldm.w   columns!, {x0, x1}
    smlad   both2, both, x0, both3
    smlad   lower2, lower, x0, lower3
    smlad   both3, both, x1, both3
    smlad   lower3, lower, x1, lower3
.endm

.macro store_next sum, negative_ties
    add.w   output, output, pixel_step
    rescale \sum, multiplier, addend, shift, \negative_ties, both0
    strb.w  \sum, [output]
.endm

.macro channel_pairs negative_ties
.Lsteps\negative_ties:
    .rept UNROLLED - 1
    start_step
    finish_step
    .endr
    start_step
    ldr.n   lower, [sp, #LAST_STEP]
    cmp.n   columns, lower
    finish_step
    blo.w   .Lsteps\negative_ties

    ldm.n   packed!, {multiplier, addend, shift}
    ldr.n   output, [sp, #OUTPUT]
    .if !\negative_ties
    ldr.w   pixel_step, [sp, #PIXEL_STEP]
    .endif
    add.w   output, output, shift, lsr #8
    sub.w   both0, both0, lower0
    rescale both0, multiplier, addend, shift, \negative_ties, pixel_step
    .if \negative_ties
    ldr.w   pixel_step, [sp, #PIXEL_STEP]
    .endif
    strb.w  both0, [output]
    sub.w   both1, both1, lower1
    store_next both1, \negative_ties
    sub.w   both2, both2, lower2
    store_next both2, \negative_ties
    sub.w   both3, both3, lower3
    store_next both3, \negative_ties

    lsl.w   lower0, lower0, #8
    ldm.n   packed!, {multiplier, addend, shift}
    ldr.n   output, [sp, #OUTPUT]
    ldr.w   both3, [sp, #PACKED_END]
    add.w   output, output, shift, lsr #8
    rescale lower0, multiplier, addend, shift, \negative_ties, both0
    strb.w  lower0, [output]
    .irp sum, lower1, lower2, lower3
    lsl.w   \sum, \sum, #8
    store_next \sum, \negative_ties
    .endr
    cmp.w   packed, both3
    beq.w   .Lnext_tile
.endm

/* The first and third inputs of a word belong to one step, and the others to the next. */
.macro widen word, at
    sxtb16  r12, \word
    sxtb16  \word, \word, ror #8
    str.w   r12, [columns, #\at]
    str.w   \word, [columns, #\at + 16]
.endm

.macro widen_bytes window_a, window_b
    ldrsb.w r8, [\window_a, offset]
    ldrsb.w r9, [\window_a, offset2]
    ldrsb.w r10, [\window_b, offset]
    ldrsb.w r11, [\window_b, offset2]
    pkhbt   r8, r8, r9, lsl #16
    str.w   r8, [columns], #8
    pkhbt   r10, r10, r11, lsl #16
    str     r10, [columns, #-4]
.endm

    .global hil_conv_tiles
function hil_conv_tiles /* r0: filters, r1: tiles */
    push    {r4-r11, lr}
    sub     sp, #FRAME_BYTES
    ldm     r1, {r1-r9}
    stm     sp, {r1-r9}
    ldm     r0, {r0-r4} /* packed, packed_bytes, steps, channels, negative_ties */
    add     r1, r0
    rsb     r5, r2, #1
    add     r2, r6, r2, lsl #4
    subs    r2, #16
    and     r5, r5, #UNROLLED - 1 /* the steps that the first turn leaves out */
    adr.w   r6, .Lsteps0
    cbz     r4, 1f
    adr.w   r6, .Lsteps1
1:  movs    r4, #STEP_BYTES
    mla     r4, r4, r5, r6
    adds    r4, #1 /* Thumb */
    add     r5, sp, #PACKED
    stm     r5!, {r0-r4}
    ldm     sp, {window0-window3}

    .balign 4
.Ltile:
    ldr.n   list, [sp, #LIST]
    ldr.n   columns, [sp, #COLUMNS]
    ldr.w   offset, [list], #4
    cmp.n   offset, #0
    blt.n   .Lbytes
.Lword:
    ldr.w   r8, [window0, offset]
    ldr.w   r9, [window1, offset]
    ldr.w   r10, [window2, offset]
    ldr.w   r11, [window3, offset]
    ldr.w   offset, [list], #4
    widen   r8, 0
    widen   r9, 4
    widen   r10, 8
    widen   r11, 12
    add.w   columns, columns, #32
    cmp.n   offset, #0
    bge.n   .Lword
.Lbytes:
    ldm.w   list!, {offset, offset2}
    cmp.n   offset, #0
    blt.n   .Lgathered
    widen_bytes window0, window1
    widen_bytes window2, window3
    b.w     .Lbytes
.Lgathered:
    ldr.w   packed, [sp, #PACKED]
    first_step
    ldr.w   pc, [sp, #ENTRY]

.Lnext_tile:
    ldm.w   sp, {window0-window3}
    ldr.n   r0, [sp, #ADVANCE]
    ldr.n   r1, [sp, #TILES_LEFT]
    ldr.n   r6, [sp, #OUTPUT]
    ldr.n   r7, [sp, #PIXEL_STEP]
    add.n   window0, r0
    add.n   window1, r0
    add.n   window2, r0
    add.n   window3, r0
    add.w   r6, r6, r7, lsl #2
    stm.w   sp, {window0-window3}
    str.n   r6, [sp, #OUTPUT]
    subs.n  r1, #1
    str.n   r1, [sp, #TILES_LEFT]
    bne.w   .Ltile
    add.n   sp, #FRAME_BYTES
    pop.w   {r4-r11, pc}

    .balign 4
    .irp negative_ties, 0, 1
    channel_pairs \negative_ties
    first_step
    ldr.w   pc, [sp, #ENTRY]
    .endr
    .size hil_conv_tiles, . - hil_conv_tiles
#endif
