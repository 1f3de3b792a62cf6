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

    .text : ALIGN(16) {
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

    .data : ALIGN(4) {
        hil_data_start = .;
        *(.data .data.*)
        . = ALIGN(4);
        hil_data_end = .;
    } > RAM AT > FLASH
    hil_data_load = LOADADDR(.data);
    hil_image_end = LOADADDR(.data) + SIZEOF(.data);

    .bss (NOLOAD) : ALIGN(4) {
        hil_bss_start = .;
        *(.bss .bss.* COMMON)
        . = ALIGN(4);
        hil_bss_end = .;
    } > RAM AT > RAM

    .noinit (NOLOAD) : ALIGN(4) { *(.noinit) } > RAM

    /* Back to back, so that a request or a reply is one block transfer. */
    .exchange (NOLOAD) : ALIGN(4) SUBALIGN(4) {
        hil_request_area = .;
        KEEP(*(.noinit.exchange.1))
        KEEP(*(.noinit.exchange.2))
        hil_reply_area = .;
        KEEP(*(.noinit.exchange.3))
        KEEP(*(.noinit.exchange.4))
    } > RAM

    /* Highest in RAM: a kernel that runs far past the guard faults. */
    .arena (NOLOAD) : ALIGN(16) { KEEP(*(.noinit.arena)) } > ARENA

    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.* .eh_frame .note.*) }
}
