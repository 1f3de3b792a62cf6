"""How a chip's clocks are set up, read through the probe, for firmware that cannot tell us."""

from hil.probe.connection import Device
from hil.target.family import ClockTree


def read_clock_tree(device: Device) -> ClockTree:
    """Its clock_hz is 0 if unknown: in a family that hil cannot set up, or with an unknown crystal."""
    board = device.slot.board
    if not board.chip.is_programmable:
        return ClockTree(0, external_clock=False, wait_states=0, prefetch=False, caches=False)
    return board.chip.flash_family.read_clock_tree(device.read32, board)
