/* Calls a stage, and tells which registers it failed to preserve. Unnoticed, such a kernel would crash the
 * harness, which would look like a broken link. Apart from the FPU's, only instructions that every Cortex-M has
 * are used. It has loops, since an image in 12 KiB of RAM has few bytes to spare. */
    .syntax unified
    .thumb

/* Bits of the result. Those from 4 are for r4 to r11 and then s16 to s31, which hold MARK times their bit's number. */
#define SP_CHANGED       2 /* hil bench uses 1 */
#define ROUNDING_CHANGED 4
#define MARK             0x11111111
#define FPSCR_ROUNDING   0x00C00000

    .section .text.hil_watched_call, "ax", %progbits
    .global hil_watched_call
    .type hil_watched_call, %function
hil_watched_call:
    push    {r4-r7, lr}
    mov     r4, r8
    mov     r5, r9
    mov     r6, r10
    mov     r7, r11
#ifdef __ARM_FP
    vpush   {s16-s31}
    vmrs    r3, fpscr
#endif
    push    {r3-r7}
    ldr     r1, =saved_sp
    mov     r2, sp
    str     r2, [r1]

    ldr     r1, =MARK
#ifdef __ARM_FP
    movs    r2, #27
1:  mul     r3, r1, r2
    push    {r3}
    subs    r2, #1
    cmp     r2, #12
    bhs     1b
    vpop    {s16-s31}
#endif
    lsls    r3, r1, #2
    .irp n, 4, 5, 6, 7, 8, 9, 10, 11
    mov     r\n, r3
    adds    r3, r1
    .endr
    blx     r0
    ldr     r1, =hil_watched_result
    str     r0, [r1]

    movs    r0, #0
    ldr     r1, =saved_sp
    ldr     r1, [r1]
    cmp     sp, r1
    beq     1f
    movs    r0, #SP_CHANGED
    mov     sp, r1
1:
#ifdef __ARM_FP
    vpush   {s16-s31}
#endif
    mov     r2, r10
    mov     r3, r11
    push    {r2, r3}
    mov     r2, r8
    mov     r3, r9
    push    {r2, r3}
    push    {r4-r7}
    ldr     r4, =MARK
    lsls    r3, r4, #2
    movs    r5, #1 << 4
1:  pop     {r2}
    cmp     r2, r3
    beq     2f
    orrs    r0, r5
2:  adds    r3, r4
    lsls    r5, #1
    cmp     sp, r1
    bne     1b

    pop     {r3-r7}
#ifdef __ARM_FP
    vmrs    r2, fpscr
    vmsr    fpscr, r3
    eors    r2, r3
    tst     r2, #FPSCR_ROUNDING
    it      ne
    orrne   r0, #ROUNDING_CHANGED
    vpop    {s16-s31}
#endif
    mov     r8, r4
    mov     r9, r5
    mov     r10, r6
    mov     r11, r7
    pop     {r4-r7, pc}
    .ltorg
    .size hil_watched_call, . - hil_watched_call

    .section .noinit.state, "aw", %nobits
    .balign 4
saved_sp:
    .space 4
    .global hil_watched_result
hil_watched_result:
    .space 4
