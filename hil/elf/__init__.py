"""Reading ELF files: segments, symbols, debug information and code."""
