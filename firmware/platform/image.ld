/* The layout of every image. The build puts a MEMORY command, the ARENA alias and hil_stack_bytes in front. */
ENTRY(Reset_Handler)

SECTIONS
{
    .vectors : { KEEP(*(.vectors)) } > FLASH

    /* The size report reads the next four sections. They come before the harness so that a change to it
     * does not move the code under test across flash lines, which would change its cycle counts. */
    .kernels : ALIGN(16) {
        KEEP(*(.text.classify_*))
        *.kernel.o(.text .text.*)
    } > FLASH

    /* The second pattern of each is for a user's model119.h, which has no section attributes. */
    .weights : ALIGN(16) { *(.rodata.hil_weights) *(.rodata.[AB]_W[0-9] .rodata.[AB]_B[0-9]) } > FLASH
    .quantization : ALIGN(4) { *(.rodata.hil_quantization) *(.rodata.[AB]_*) } > FLASH
    .kernel_constants : ALIGN(4) { *.kernel.o(.rodata .rodata.*) } > FLASH

    /* For the same reason, the rest of what is timed comes first here: the C library and software floating
     * point, then the functions that read the counter. */
    .text : ALIGN(16) {
        *(EXCLUDE_FILE(*.harness.o) .text EXCLUDE_FILE(*.harness.o) .text.*)
        . = ALIGN(16);
        *(.text.time_stage .text.time_quantize .text.time_classify)
        . = ALIGN(16);
        *(.text .text.*)
        KEEP(*(.rodata.hil_image_id))
        *(.rodata .rodata.*)
        *(.hil_checks)
        . = ALIGN(4);
    } > FLASH

    /* Lowest in RAM: an overflow runs off the bottom and faults. */
    .stack (NOLOAD) : {
        hil_stack_bottom = .;
        . += hil_stack_bytes;
        hil_stack_top = .;
    } > RAM

    /* A header and its data lie back to back, so that a request or a reply is one block transfer. The
     * harness's own variables lie in the middle, where no overrun of the code under test arrives first. */
    .exchange (NOLOAD) : ALIGN(4) SUBALIGN(4) {
        hil_request_area = .;
        KEEP(*(.noinit.exchange.1))
        KEEP(*(.noinit.exchange.2))
        hil_progress_start = .;
        KEEP(*(.noinit.progress))
        hil_state_start = .;
        *(.noinit.state)
        . = ALIGN(4);
        hil_state_end = .;
        hil_reply_area = .;
        KEEP(*(.noinit.exchange.3))
        KEEP(*(.noinit.exchange.4))
        hil_guard_0 = .;
        . += 32;
        hil_guard_0_end = .;
    } > RAM

    /* The variables of the code under test. A guard starts directly after the last of each kind. */
    .data : ALIGN(4) {
        hil_data_start = .;
        *(.data .data.*)
        hil_guard_1 = .;
        . = ALIGN(4);
        hil_data_end = .;
    } > RAM AT > FLASH
    hil_data_load = LOADADDR(.data);
    hil_image_end = LOADADDR(.data) + SIZEOF(.data);

    .bss (NOLOAD) : ALIGN(4) {
        . += 32;
        hil_guard_1_end = .;
        *(.noinit)
        . = ALIGN(4);
        hil_bss_start = .;
        *(.bss .bss.* COMMON)
        hil_guard_2 = .;
        . = ALIGN(4) + 32;
        hil_guard_2_end = .;
        hil_bss_end = .;
    } > RAM AT > RAM

    /* Highest in RAM: a kernel that runs far past the guard faults. */
    .arena (NOLOAD) : ALIGN(16) { KEEP(*(.noinit.arena)) } > ARENA

    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.* .eh_frame .note.*) }
}
