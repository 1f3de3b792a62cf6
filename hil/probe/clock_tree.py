"""How a chip's clocks are set up, read through the probe, for firmware that cannot tell us."""

from hil.probe.connection import Device
from hil.target.family import ClockTree


def read_clock_tree(device: Device) -> ClockTree:
    board = device.slot.board
    return board.chip.flash_family.read_clock_tree(device.read32, board)
