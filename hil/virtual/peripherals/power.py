"""The regulator, whose voltage scale sets the highest clock."""

from hil.virtual.peripherals.base import Bits, Peripheral


class Power(Peripheral):
    """One whose scale changes at once, or that has no scales to choose from."""

    VOS: Bits | None = None
    supplies_core = True

    @property
    def scale(self) -> int:
        return self.field(self.VOS) if self.VOS else 0

    @property
    def is_boosted(self) -> bool:
        return False

    def wait_state_mhz(self) -> tuple[int, ...]:
        """The highest clock of flash for each number of wait states."""
        model = self.chip.model
        boosted = self.is_boosted and self.scale in model.boosted_scales
        return (model.boosted_scales if boosted else model.scales)[self.scale]

    def highest_mhz(self) -> int:
        return self.wait_state_mhz()[-1]

    def unpowered(self, pin: str) -> str | None:
        """Why a pin has no supply, if it has none."""
        return None

    def check_ram_write(self) -> None:
        """Called when the debugger writes RAM."""

    def write(self, offset: int, value: int) -> None:
        if self.VOS and offset == self.VOS.offset:
            before = self.held(offset)
            self.registers[offset] = value
            if self.field(self.VOS) not in self.chip.model.scales:  # a value that ST forbids is ignored
                value = value & ~self.VOS | before & self.VOS
        self.registers[offset] = value
        self.chip.reconfigured()
