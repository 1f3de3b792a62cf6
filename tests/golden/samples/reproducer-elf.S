/* The source of app.elf, linked at 0x08000000. Its function is wrong on purpose: every output is 42. */
    .syntax unified
    .thumb
    .word 0x20005000, reset
    .fill 14, 4, 0

    .global reset, main, classify
    .type reset, %function
reset:
    bl main
    .size reset, . - reset

    .type main, %function
main:
    b main
    .size main, . - main

    .type classify, %function
classify:
    movs r2, #42
    strb r2, [r1]
    strb r2, [r1, #1]
    strb r2, [r1, #2]
    bx lr
    .size classify, . - classify
