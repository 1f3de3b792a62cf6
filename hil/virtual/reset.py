"""Why a chip was reset."""

from enum import Enum


class ResetCause(Enum):
    POWER = "power"
    PIN = "the NRST pin"
    SOFTWARE = "software"
    INDEPENDENT_WATCHDOG = "the independent watchdog"
    WINDOW_WATCHDOG = "the window watchdog"
    OPTION_BYTES = "loading the option bytes"
