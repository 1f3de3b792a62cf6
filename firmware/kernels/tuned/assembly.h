/* What the assembly kernels share.
 *
 * 16-bit instructions come in pairs wherever time matters: 32-bit ones that straddle words stall the fetch.
 */
#ifndef HIL_ASSEMBLY_H
#define HIL_ASSEMBLY_H
/* clang-format off */

    .syntax unified
    .thumb

/* Each function has a section of its own, so that the linker drops those that a model does not use. */
.macro function name
    .section .text.\name, "ax", %progbits
    .type \name, %function
    .balign 4
    .thumb_func
\name:
.endm

/* From 256 times a sum to its output level. `addend` holds the rounding terms and the zero point, so the
 * constants alone choose single or double rounding. Only a negative half, which double rounding takes away
 * from zero, needs more instructions and the register `spare`. The low byte of `shift` counts. */
.macro rescale sum, multiplier, addend, shift, negative_ties, spare
    .if \negative_ties
    asr.w   \spare, \sum, #31
    .endif
    smmla   \sum, \sum, \multiplier, \addend
    .if \negative_ties
    add.w   \sum, \sum, \spare, lsl #7
    .endif
    asr.w   \sum, \sum, \shift
    ssat    \sum, #8, \sum
.endm

/* clang-format on */
#endif
