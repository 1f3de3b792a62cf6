/* Calls a stage, and tells which registers it failed to preserve. Unnoticed, such a kernel would crash the
 * harness, which would look like a broken link. Only instructions that every Cortex-M has are used. */
    .syntax unified
    .thumb

#define MARK 0x11111111 /* times a register's number */

/* Sets the bit of register \number in r0, unless r2 and r3 are equal. */
.macro flag_difference number
    cmp     r2, r3
    beq     1f
    ldr     r3, =1 << \number
    orrs    r0, r3
1:
.endm

    .section .text.hil_watched_call, "ax", %progbits
    .global hil_watched_call
    .type hil_watched_call, %function
hil_watched_call:
    push    {r4-r7, lr}
    mov     r4, r8
    mov     r5, r9
    mov     r6, r10
    mov     r7, r11
    push    {r3-r7}
    ldr     r1, =saved_sp
    mov     r2, sp
    str     r2, [r1]
    .irp n, 4, 5, 6, 7, 8, 9, 10, 11
    ldr     r3, =MARK * \n
    mov     r\n, r3
    .endr
    blx     r0
    ldr     r1, =hil_watched_result
    str     r0, [r1]
    movs    r0, #0
    .irp n, 4, 5, 6, 7, 8, 9, 10, 11
    mov     r2, r\n
    ldr     r3, =MARK * \n
    flag_difference \n
    .endr
    ldr     r2, =saved_sp
    ldr     r2, [r2]
    mov     r3, sp
    flag_difference 13
    mov     sp, r2
    pop     {r3-r7}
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
