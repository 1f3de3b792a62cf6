/* memcpy, memmove and memset, a word at a time. CMSIS-NN's convolutions copy short runs at any alignment,
 * which single LDR and STR allow and LDM and LDRD do not. In assembly, both compilers get the same code. */
    .syntax unified
    .thumb

    .macro entry name
    .weak \name
    .type \name, %function
    .thumb_func
\name:
    .endm

#ifdef __ARM_ARCH_6M__
#include "memory_m0.inc"
#else

    .section .text.memcpy, "ax", %progbits
    .balign 4
    entry __aeabi_memcpy8
    entry __aeabi_memcpy4
    entry __aeabi_memcpy
    entry memcpy
.Lcopy_upward:
    mov     ip, r0
    subs    r2, #16
    blo     2f
1:  .rept 4
    ldr     r3, [r1], #4
    str     r3, [ip], #4
    .endr
    subs    r2, #16
    bhs     1b
2:  adds    r2, #12
    bmi     4f
3:  ldr     r3, [r1], #4
    str     r3, [ip], #4
    subs    r2, #4
    bhs     3b
4:  lsls    r2, r2, #31     /* bit 1 of the count goes to C, and bit 0 to Z */
    itt     cs
    ldrhcs  r3, [r1], #2
    strhcs  r3, [ip], #2
    itt     ne
    ldrbne  r3, [r1]
    strbne  r3, [ip]
    bx      lr
    .size memcpy, . - memcpy

    entry __aeabi_memmove8
    entry __aeabi_memmove4
    entry __aeabi_memmove
    entry memmove
    subs    r3, r0, r1
    cmp     r3, r2
    bhs     .Lcopy_upward   /* the destination does not start inside the source */
1:  subs    r2, #1
    ldrb    r3, [r1, r2]
    strb    r3, [r0, r2]
    bne     1b
    bx      lr
    .size memmove, . - memmove

    .section .text.memset, "ax", %progbits
    .balign 4
    entry __aeabi_memclr8
    entry __aeabi_memclr4
    entry __aeabi_memclr
    movs    r2, #0
    entry __aeabi_memset8
    entry __aeabi_memset4
    entry __aeabi_memset
    mov     r3, r1          /* these take the count before the value */
    mov     r1, r2
    mov     r2, r3
    entry memset
    mov     ip, r0
    uxtb    r1, r1
    orr     r1, r1, r1, lsl #8
    orr     r1, r1, r1, lsl #16
    subs    r2, #16
    blo     2f
1:  .rept 4
    str     r1, [ip], #4
    .endr
    subs    r2, #16
    bhs     1b
2:  adds    r2, #12
    bmi     4f
3:  str     r1, [ip], #4
    subs    r2, #4
    bhs     3b
4:  lsls    r2, r2, #31
    it      cs
    strhcs  r1, [ip], #2
    it      ne
    strbne  r1, [ip]
    bx      lr
    .size memset, . - memset

#endif
