/* hil_dense_smlad_row: one row of a dense layer. dense_smlad.h has the interface.
 *
 * The usual way spends five cycles on a word of four weights: a load, two SXTB16 and two SMLAD. This spends
 * four, with Winograd's identity for inner products:
 *
 *     w0 x0 + w1 x1  =  (w0 + x1) (w1 + x0)  -  w0 w1  -  x0 x1
 *
 * SXTAB16 unpacks two weights and adds two inputs in one cycle, so one SMLAD does the work of two. The sum
 * of w0 w1 is folded into the bias when the weights are packed. The sum of x0 x1 is the same for every
 * output, and is found while the inputs are widened to 16 bits. Sums wrap, and so stay exact.
 *
 * Outputs are made in groups of four, whose weights are interleaved by words. A step takes four inputs:
 * 6 loads in a row (7 cycles) and 12 one-cycle instructions, for 16 multiply-accumulates.
 *
 * 16-bit instructions come in pairs wherever time matters: 32-bit ones that straddle words stall the fetch. */
#ifdef __ARM_FEATURE_DSP
    .syntax unified
    .thumb

/* The operands of the loads are low registers, which keeps the loads at 16 bits. */
#define weights r0
#define widened r1
#define x_even  r2
#define x_odd   r3
#define w0      r4
#define w1      r5
#define w2      r6
#define w3      r7
#define sum0    r8
#define sum1    r9
#define sum2    r10
#define sum3    r11
#define spare   r12
#define limit   lr

/* While a group's sums become outputs. */
#define channel    r2
#define offset     r3
#define bias       r4
#define multiplier r5
#define shift      r6
#define low_word   r7

/* The stack frame. Neighbours are loaded together. */
#define WIDENED      0
#define FIRST_SUM    4  /* minus the sum of x0 x1 */
#define BLOCKS_END   8  /* of the widened inputs that fill whole blocks */
#define CHANNEL      12
#define OFFSET       16
#define WIDENED_END  20
#define LOWEST       24
#define HIGHEST      28
#define OUTPUTS_LEFT 32
#define OUTPUT       36
#define FRAME_BYTES  44

#define BLOCK_STEPS 8 /* 480 bytes of code, which leaves room in the flash's 1 KiB instruction cache */

/* Four inputs become x0 x2 and x1 x3 as halfwords, and add to the sum of x0 x1. */
.macro widen word, at
    sxtb16  spare, \word
    sxtb16  \word, \word, ror #8
    str.w   spare, [widened, #\at]
    str.w   \word, [widened, #\at + 4]
    smlad   sum3, spare, \word, sum3
.endm

.macro accumulate sum, word
    sxtab16 spare, x_odd, \word
    sxtab16 \word, x_even, \word, ror #8
    smlad   \sum, spare, \word, \sum
.endm

/* A group of fewer than four outputs uses the last sums, so that it can join the rescaling halfway. */
.macro accumulate_group size
    .if \size >= 4
    accumulate sum0, w3
    .endif
    .if \size >= 3
    accumulate sum1, w2
    .endif
    .if \size >= 2
    accumulate sum2, w1
    .endif
    accumulate sum3, w0
.endm

.macro load_step size, step
    .if \size & 1
    ldr.w   x_even, [widened, #8 * \step]
    .else
    ldr.n   x_even, [widened, #8 * \step]
    .endif
    ldr.n   x_odd, [widened, #8 * \step + 4]
    ldr.n   w0, [weights, #4 * \size * \step]
    .if \size >= 2
    ldr.n   w1, [weights, #4 * \size * \step + 4]
    .endif
    .if \size >= 3
    ldr.n   w2, [weights, #4 * \size * \step + 8]
    .endif
    .if \size >= 4
    ldr.n   w3, [weights, #4 * \size * \step + 12]
    .endif
.endm

/* Starts a group's sums, and takes it through the whole blocks. `steps` divides BLOCK_STEPS. */
.macro sum_blocks size, steps
    ldm.w   sp, {widened, sum3, limit}
    .if \size >= 4
    mov.w   sum0, sum3
    .endif
    .if \size >= 3
    mov.w   sum1, sum3
    .endif
    .if \size >= 2
    mov.w   sum2, sum3
    .endif
    cmp.w   widened, limit
    beq.w   .Lblocks_done\size
.Lblock\size:
    .irp step, 0, 1, 2, 3, 4, 5, 6, 7
    .if \step < \steps
    load_step \size, \step
    .if \step == \steps - 1
    adds.n  weights, #4 * \size * \steps
    adds.n  widened, #8 * \steps
    .endif
    accumulate_group \size
    .endif
    .endr
    cmp.w   widened, limit
    bne.w   .Lblock\size
.Lblocks_done\size:
.endm

/* Takes a group through the steps that fill no block, one at a time. There is at least one. */
.macro sum_rest size, last_word
.Lstep\size:
    ldm.n   widened!, {x_even, x_odd}
    .if \size == 1
    ldm.n   weights!, {w0}
    .else
    ldm.n   weights!, {w0-\last_word}
    .endif
    accumulate_group \size
    cmp.n   widened, limit
    bne.n   .Lstep\size
.endm

.macro load_rescaling
    ldr.n   channel, [sp, #CHANNEL]
    ldr.n   offset, [sp, #OFFSET]
.endm

/* A sum becomes byte `place` of sum0. ASRS leaves the last bit that it drops in the carry, so ADC both
 * rounds and adds the output offset. */
.macro rescale sum, place
.Lrescale\place:
    ldm.n   channel!, {bias, multiplier, shift}
    add.n   \sum, bias
#ifdef CMSIS_NN_USE_SINGLE_ROUNDING
    subs.n  shift, #1
    ble.n   .Llarge_scale\place
    smmul   \sum, \sum, multiplier
#else
    cmp.n   shift, #0
    ble.n   .Llarge_scale\place
    rounded_product \sum
    add.w   \sum, \sum, \sum, asr #31 /* so that a tie goes away from zero */
#endif
    asrs.w  \sum, \sum, shift
    adc.w   \sum, \sum, offset
.Lsaturate\place:
    ssat    \sum, #8, \sum
    .if \place
    bfi     sum0, \sum, #8 * \place, #8
    .endif
.endm

/* (sum * multiplier + 2^30) >> 31 */
.macro rounded_product sum
    smull   low_word, \sum, \sum, multiplier
    lsrs.w  low_word, low_word, #31
    adc.w   \sum, low_word, \sum, lsl #1
.endm

/* The rare scale that leaves nothing to shift right. Single rounding takes its half from the carry, so a
 * result of 2^30 or more keeps its sign. Double rounding overflows just as its reference does. */
.macro rescale_large sum, place
.Llarge_scale\place:
#ifdef CMSIS_NN_USE_SINGLE_ROUNDING
    smull   low_word, \sum, \sum, multiplier
    rsb     bias, shift, #0
    adds    shift, #32
    lsl     \sum, \sum, bias
    lsrs    low_word, shift
    orr     \sum, \sum, low_word
    adc     \sum, \sum, offset
#else
    negs    shift, shift
    lsl     \sum, \sum, shift
    rounded_product \sum
    add     \sum, offset
#endif
    b       .Lsaturate\place
.endm

.macro last_group size, last_word, place
    .balign 4
.Lgroup\size:
    sum_blocks \size, 4
    ldr.w   limit, [sp, #WIDENED_END]
    cmp.n   widened, limit
    beq.n   .Lsummed\size
    sum_rest \size, \last_word
.Lsummed\size:
    load_rescaling
    b.w     .Lrescale\place
.endm

    .section .text.hil_dense_smlad_row, "ax", %progbits
    .global hil_dense_smlad_row
    .type hil_dense_smlad_row, %function
    .balign 4
hil_dense_smlad_row: /* r0: layer, r1: input, r2: output, r3: scratch */
    push.w  {r4-r11, lr}
    sub.n   sp, #FRAME_BYTES
    str.n   r2, [sp, #OUTPUT]
    ldm.w   r0, {r0, r2, r4-r8} /* weights, channels, inputs, output_offset, lowest, highest, outputs */
    str.n   r2, [sp, #CHANNEL]
    str.n   r3, [sp, #WIDENED]
    str.n   r5, [sp, #OFFSET]
    str.n   r6, [sp, #LOWEST]
    str.n   r7, [sp, #HIGHEST]
    mov.n   r2, r1 /* from here on: the next input */
    str.w   r8, [sp, #OUTPUTS_LEFT]
    mov.n   widened, r3
    mov.n   r3, r4 /* inputs left */
    adds.n  r4, #3
    lsrs.n  r4, r4, #2 /* steps */
    bic.w   r5, r4, #BLOCK_STEPS - 1
    add.w   r4, widened, r4, lsl #3
    add.w   r5, widened, r5, lsl #3
    str.n   r4, [sp, #WIDENED_END]
    str.n   r5, [sp, #BLOCKS_END]
    mov.w   sum3, #0

    subs.n  r3, #16
    blt.n   .Lfew_inputs
.Lwiden_sixteen:
    ldr.n   w0, [r2]
    ldr.n   w1, [r2, #4]
    ldr.n   w2, [r2, #8]
    ldr.n   w3, [r2, #12]
    widen   w0, 0
    widen   w1, 8
    widen   w2, 16
    widen   w3, 24
    adds.n  r2, #16
    adds.n  widened, #32
    subs.n  r3, #16
    bge.n   .Lwiden_sixteen
.Lfew_inputs:
    adds.n  r3, #16
    beq.n   .Lwidened
.Lwiden_four:
    subs.w  r3, r3, #4
    blt.w   .Llast_inputs
    ldr.w   w0, [r2], #4
.Lwiden_word:
    widen   w0, 0
    add.w   widened, widened, #8
    bgt.w   .Lwiden_four /* still the flags of the count */
.Lwidened:
    rsb.w   sum3, sum3, #0
    str.w   sum3, [sp, #FIRST_SUM]
    subs.w  r6, r8, #4
    blt.w   .Lfew_outputs

.Lgroup4:
    sum_blocks 4, BLOCK_STEPS
    ldr.w   limit, [sp, #WIDENED_END]
    load_rescaling
    cmp.w   widened, limit
    bne.w   .Lrest4
    rescale sum0, 0
    rescale sum1, 1
    rescale sum2, 2
    rescale sum3, 3
    ldr.n   r4, [sp, #LOWEST]
    ldr.n   r5, [sp, #HIGHEST]
    ldr.n   r6, [sp, #OUTPUTS_LEFT]
    ldr.n   r7, [sp, #OUTPUT]
    str.w   channel, [sp, #CHANNEL]
    ssub8   spare, sum0, r4
    sel     sum0, sum0, r4
    ssub8   spare, r5, sum0
    sel     sum0, sum0, r5
    subs.w  r6, r6, #4
    blt.w   .Lstore_few
    str.w   sum0, [r7], #4
    str.n   r6, [sp, #OUTPUTS_LEFT]
    str.n   r7, [sp, #OUTPUT]
    subs.w  r6, r6, #4
    bge.w   .Lgroup4

.Lfew_outputs: /* r6: outputs left, less 4 */
    adds    r6, #4
    bne     .Lchoose_group
.Lreturn:
    add     sp, #FRAME_BYTES
    pop     {r4-r11, pc}

    rescale_large sum0, 0
    rescale_large sum1, 1
    rescale_large sum2, 2
    rescale_large sum3, 3

/* One to three inputs, with zeros after them. r3 is their count less 4. */
.Llast_inputs:
    movs    w0, #0
    adds    r3, #3
.Llast_input:
    ldrb    w1, [r2, r3]
    orr     w0, w1, w0, lsl #8
    subs    r3, #1
    bge     .Llast_input
    b       .Lwiden_word

    .balign 4
.Lrest4:
    sum_rest 4, w3
    load_rescaling
    b       .Lrescale0

.Lstore_few: /* the outputs are the top bytes of sum0, and r6 is their count less 4 */
    adds    r6, #3
.Lstore_byte:
    ror     sum0, sum0, #24
    strb    sum0, [r7, r6]
    subs    r6, #1
    bge     .Lstore_byte
    b       .Lreturn

.Lchoose_group:
    cmp     r6, #2
    blt.w   .Lgroup1
    beq.w   .Lgroup2
    last_group 3, w2, 1
    last_group 2, w1, 2
    last_group 1, w0, 3
    .size hil_dense_smlad_row, . - hil_dense_smlad_row
#endif
