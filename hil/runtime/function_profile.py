"""Time by function in the user's image: exact on a virtual board, and sampled on a real one."""

import time
from collections import Counter
from collections.abc import Callable, Mapping

from hil.elf.file import Elf
from hil.elf.names import plain_name
from hil.probe.connection import Device
from hil.runtime.session import LayerCycles, with_remainder

EXACT, SAMPLED = "FUNCTION", "SAMPLED_FUNCTION"  # as the `op` of a row

_DWT_PCSR, _NO_SAMPLE = 0xE000_101C, (0, 0xFFFF_FFFF)  # it is not implemented, or the core is halted
_SAMPLES, _LEAST_SAMPLES, _SAMPLING_S = 2000, 100, 3.0
_LONGEST_CALL_S = 60.0
_MOST_ROWS = 24


def function_edges(elf: Elf) -> list[int]:
    """The addresses at which a function starts or ends, in order."""
    return sorted({edge for _, code in elf.functions for edge in (code.start, code.stop)})


def sample_pc(device: Device, stop_repeating: Callable[[], None]) -> Counter[int]:
    """Samples a core that repeats a call. It goes on to the end of a call, so that all parts count alike."""
    samples: Counter[int] = Counter()
    began, is_repeating = time.monotonic(), True
    while (waited_s := time.monotonic() - began) < _SAMPLING_S + _LONGEST_CALL_S:
        if is_repeating and (samples.total() >= _SAMPLES or waited_s > _SAMPLING_S):
            stop_repeating()
            is_repeating = False
        if (pc := device.read32(_DWT_PCSR)) in _NO_SAMPLE:
            break
        samples[pc] += 1
    stop_repeating()
    return samples


def exact_rows(elf: Elf, cycles: Mapping[int, int], whole: int) -> tuple[LayerCycles, ...]:
    """Returns one row per function, from the cycles by address."""
    return _rows(EXACT, _by_function(elf, cycles), whole)


def sampled_rows(elf: Elf, samples: Mapping[int, int], whole: int) -> tuple[LayerCycles, ...] | None:
    """Each function's share of the samples, as a part of the cycles that were counted. None if too few."""
    counts = _by_function(elf, samples)
    if (total := counts.total()) < _LEAST_SAMPLES:
        return None
    return _rows(SAMPLED, Counter({name: count * whole // total for name, count in counts.items()}), whole)


def _by_function(elf: Elf, counts: Mapping[int, int]) -> Counter[str]:
    """Sums by function. Addresses outside every function are left out: they are hil's stub."""
    totals: Counter[str] = Counter()
    for address, count in counts.items():
        if count and (symbol := elf.function_at(address)):
            totals[plain_name(symbol)] += count
    return totals


def _rows(op: str, cycles: Counter[str], whole: int) -> tuple[LayerCycles, ...]:
    rows = [LayerCycles(op, None, name, 0, count) for name, count in cycles.most_common(_MOST_ROWS)]
    return with_remainder(rows, whole, "other functions, and the call")
