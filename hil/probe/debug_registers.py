"""The core's halting and vector catch (ARMv7-M Architecture Reference Manual, C1.6)."""

DHCSR = 0xE000_EDF0
DBGKEY = 0xA05F << 16
C_DEBUGEN = 1 << 0
C_HALT = 1 << 1
S_HALT = 1 << 17
S_LOCKUP = 1 << 19
S_RESET_ST = 1 << 25

DEMCR = 0xE000_EDFC
VC_HARDERR = 1 << 10
