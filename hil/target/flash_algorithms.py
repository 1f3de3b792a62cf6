"""Flash algorithms, in the form of pyOCD's FLASH_ALGO tables."""

from typing import Any

from hil.target.chip import RAM_BASE

# firmware/flash/double_word.S, assembled.
DOUBLE_WORD_CODE = (
    0xBF00BE00, 0x68184B2C, 0x60C0F420, 0x69586018, 0x4F00F010, 0x4829D003, 0x48296098, 0x6A186098,
    0x3F80F410, 0x4927D105, 0x5055F245, 0x20066008, 0xF24C6048, 0x611830FA, 0x47702000, 0xF04F4B1E,
    0x61584000, 0x47702000, 0x22024B1B, 0x4288491E, 0xF442BF2C, 0xF04F6200, 0x1A406100, 0xFBB0491B,
    0xEA42F0F1, 0x615A02C0, 0x3280F442, 0xF3BF615A, 0x49148F4F, 0x22AAF64A, 0x6918600A, 0x3F80F410,
    0x2100D1FB, 0xF24C6159, 0x400831FA, 0x47706118, 0x4B09B570, 0x18454604, 0x20014616, 0xCE036158,
    0x0B04F844, 0x8F6FF3BF, 0x1B04F844, 0xFFDFF7FF, 0x42ACB908, 0xBD70D3F1, 0x40022000, 0x45670123,
    0xCDEF89AB, 0x40003000,
)  # fmt: skip
DOUBLE_WORD_ENTRIES = {"init": 0x04, "uninit": 0x3C, "erase_sector": 0x48, "program_page": 0x90}

# Behind the code: the stack, one buffer of 4 KiB, and pyOCD's CRC routine.
_WORKING_RAM = {
    "page_buffers": [RAM_BASE + 0x1000],
    "analyzer_supported": True,
    "analyzer_address": RAM_BASE + 0x2000,
}


def with_our_buffers(algorithm: dict[str, Any]) -> dict[str, Any]:
    """One of pyOCD's algorithms that has smaller buffers than hil uses, or no room for the CRC routine."""
    return algorithm | _WORKING_RAM


def double_word_algorithm(second_bank: int, page_bytes: int) -> dict[str, Any]:
    """Our algorithm for the L4, L4+ and G4. With one bank, `second_bank` is the end of flash."""
    entries = {name: RAM_BASE + offset + 1 for name, offset in DOUBLE_WORD_ENTRIES.items()}  # Thumb
    return {
        "load_address": RAM_BASE,
        "instructions": [*DOUBLE_WORD_CODE, second_bank, page_bytes],
        "pc_init": entries["init"],
        "pc_unInit": entries["uninit"],
        "pc_erase_sector": entries["erase_sector"],
        "pc_program_page": entries["program_page"],
        "static_base": 0,  # it has no variables
        "begin_stack": RAM_BASE + 0x1000,
        "min_program_length": 8,
        **_WORKING_RAM,
    }
