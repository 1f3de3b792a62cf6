/* A flash algorithm, in the form that pyOCD calls, for the controller of the L4, L4+ and G4 (RM0351 3.3,
 * RM0432 3.3, RM0440 3.3). It runs from any address in RAM, and each function returns 0 or the error flags.
 *
 * hil/target/flash_algorithms.py holds the assembled words, so that `hil restore` needs no compiler.
 * A test compares the two, and prints the new words when this file has changed. */
    .syntax unified
    .thumb

    .equ FLASH_START, 0x08000000
    .equ FLASH, 0x40022000
    .equ ACR, 0x00
    .equ KEYR, 0x08
    .equ SR, 0x10
    .equ CR, 0x14
    .equ OPTR, 0x20
    .equ ACR_ICEN, 1 << 9
    .equ ACR_DCEN, 1 << 10
    .equ KEY1, 0x45670123
    .equ KEY2, 0xCDEF89AB
    .equ SR_FLAGS, 0xC3FA           /* every error; not PEMPTY, which a write toggles */
    .equ SR_BSY, 1 << 16
    .equ CR_PG, 1 << 0
    .equ CR_PER, 1 << 1
    .equ CR_PNB_SHIFT, 3
    .equ CR_BKER, 1 << 11
    .equ CR_STRT, 1 << 16
    .equ CR_LOCK, 1 << 31
    .equ OPTR_IWDG_SW, 1 << 16

    .equ IWDG, 0x40003000
    .equ IWDG_KR, 0x00
    .equ IWDG_PR, 0x04
    .equ IWDG_UNLOCK, 0x5555
    .equ IWDG_RELOAD, 0xAAAA
    .equ IWDG_DIVIDE_BY_256, 6      /* 32 s, with the reload value that a reset leaves */

    .text
    bkpt #0                         /* every function returns here */

    .balign 4
init:
    ldr r3, =FLASH
    /* The debugger reads through the data cache, which must not keep erased lines. ACR is never written
     * whole: on the G4, its bit 18 keeps the debugger connected. */
    ldr r0, [r3, #ACR]
    bic r0, r0, #ACR_ICEN | ACR_DCEN
    str r0, [r3, #ACR]
    ldr r0, [r3, #CR]
    tst r0, #CR_LOCK
    beq 1f
    ldr r0, =KEY1
    str r0, [r3, #KEYR]
    ldr r0, =KEY2
    str r0, [r3, #KEYR]
1:  ldr r0, [r3, #OPTR]
    tst r0, #OPTR_IWDG_SW
    bne 2f
    ldr r1, =IWDG                   /* the option bytes have started the watchdog */
    movw r0, #IWDG_UNLOCK
    str r0, [r1, #IWDG_KR]
    movs r0, #IWDG_DIVIDE_BY_256
    str r0, [r1, #IWDG_PR]
2:  movw r0, #SR_FLAGS
    str r0, [r3, #SR]
    movs r0, #0
    bx lr

uninit:
    ldr r3, =FLASH
    mov r0, #CR_LOCK
    str r0, [r3, #CR]
    movs r0, #0
    bx lr

/* r0: the page's address. Pages count from 0 in each bank. */
erase_sector:
    ldr r3, =FLASH
    movs r2, #CR_PER
    ldr r1, second_bank
    cmp r0, r1
    ite hs
    orrhs r2, r2, #CR_BKER
    movlo r1, #FLASH_START
    subs r0, r0, r1
    ldr r1, page_bytes
    udiv r0, r0, r1
    orr r2, r2, r0, lsl #CR_PNB_SHIFT
    str r2, [r3, #CR]
    orr r2, r2, #CR_STRT
    str r2, [r3, #CR]

/* Waits for the operation's end, and returns its error flags. r3 is FLASH. pyOCD bounds the wait. */
finish:
    dsb
    ldr r1, =IWDG
    movw r2, #IWDG_RELOAD
    str r2, [r1, #IWDG_KR]
1:  ldr r0, [r3, #SR]
    tst r0, #SR_BSY
    bne 1b
    movs r1, #0
    str r1, [r3, #CR]
    movw r1, #SR_FLAGS
    ands r0, r0, r1
    str r0, [r3, #SR]
    bx lr

/* r0: the address; r1: the size, a multiple of 8 and not 0; r2: the data. */
program_page:
    push {r4, r5, r6, lr}
    ldr r3, =FLASH
    mov r4, r0
    adds r5, r0, r1
    mov r6, r2
1:  movs r0, #CR_PG
    str r0, [r3, #CR]
    ldm r6!, {r0, r1}
    str r0, [r4], #4
    isb                             /* two writes, in this order */
    str r1, [r4], #4
    bl finish
    cbnz r0, 2f
    cmp r4, r5
    blo 1b
2:  pop {r4, r5, r6, pc}

    .ltorg
    .balign 4
/* The host appends these two words. */
second_bank:                        /* its address; the end of flash, if there is one bank */
    .equ page_bytes, second_bank + 4
