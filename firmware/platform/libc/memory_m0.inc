/* The same for the Cortex-M0 and M0+, which have no Thumb-2, and fault on a word that is not aligned. */
    .section .text.memcpy, "ax", %progbits
    .balign 4
    entry __aeabi_memcpy8
    entry __aeabi_memcpy4
    entry __aeabi_memcpy
    entry memcpy
.Lcopy_upward:
    mov     ip, r0
    movs    r3, r0
    orrs    r3, r1
    lsls    r3, r3, #30
    bne     3f              /* one of the two is not aligned */
    b       2f
1:  ldmia   r1!, {r3}
    stmia   r0!, {r3}
2:  subs    r2, #4
    bhs     1b
    adds    r2, #4
3:  adds    r0, r2          /* the index runs from minus the count up to 0 */
    adds    r1, r2
    negs    r2, r2
    beq     5f
4:  ldrb    r3, [r1, r2]
    strb    r3, [r0, r2]
    adds    r2, #1
    bne     4b
5:  mov     r0, ip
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
    lsls    r3, r0, #30
    bne     4f              /* not aligned */
    uxtb    r1, r1
    lsls    r3, r1, #8
    orrs    r1, r3
    lsls    r3, r1, #16
    orrs    r1, r3
    b       2f
1:  stmia   r0!, {r1}
2:  subs    r2, #4
    bhs     1b
    adds    r2, #4
    b       4f
3:  strb    r1, [r0, r2]
4:  subs    r2, #1
    bhs     3b
    mov     r0, ip
    bx      lr
    .size memset, . - memset
