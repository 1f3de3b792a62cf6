"""Flash whose words carry an error-correcting code, so that each is programmed whole and only once."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from hil.virtual.peripherals.base import Bits
from hil.virtual.peripherals.flash import FlashController

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip


class EccFlash(FlashController):
    WORD_BYTES: int
    PROGRAM_SECONDS: float
    PG: Bits
    # The names and masks of the status flags for the mistakes "sequence", "size", "alignment",
    # "overwrite" and "protection". A mask of 0 means that the controller reports nothing.
    ERRORS: Mapping[str, tuple[str, int]]

    def __init__(self, chip: "VirtualChip", name: str, base: int) -> None:
        super().__init__(chip, name, base)
        self._programmed_blank: set[int] = set()  # words of all ones, which only look erased

    @abstractmethod
    def is_write_protected(self, unit: int) -> bool: ...

    def reset(self) -> None:
        super().reset()
        self._word_at, self.word = 0, b""  # what has been written of the next word

    def store(self, offset: int, size: int, value: int) -> None:
        expected_at = self._word_at + len(self.word) if self.word else offset - offset % self.WORD_BYTES
        if not self.is_programming(offset):
            self.fail("sequence", "Flash was written while it was locked or PG was clear")
        elif size != 4:
            self.fail("size", "Flash was written other than by 32-bit words")
        elif offset != expected_at:
            self.fail(
                "alignment", f"Flash was not written in whole, aligned words of {self.WORD_BYTES} bytes"
            )
        else:
            self._word_at = offset - len(self.word)
            self.word += value.to_bytes(4, "little")
            if len(self.word) == self.WORD_BYTES:
                self.program_word()

    def is_programming(self, offset: int) -> bool:
        return bool(self.field(self.PG))

    def program_word(self) -> None:
        offset, word, self.word = self._word_at, self.word.ljust(self.WORD_BYTES, b"\xff"), b""
        blank = b"\xff" * self.WORD_BYTES
        is_erased = (
            self.cells[offset : offset + self.WORD_BYTES] == blank and offset not in self._programmed_blank
        )
        if not self.may_change(range(self.unit_at(offset), self.unit_at(offset) + 1)):
            return
        if not is_erased and any(word):  # all zeros is allowed at any time
            self.fail("overwrite", "A flash word was programmed twice without an erase")
            if self.ERRORS["overwrite"][1]:
                return
        if word == blank:
            self._programmed_blank.add(offset)
        self.program(offset, word, self.PROGRAM_SECONDS)

    def erase(self, units: range, seconds: float) -> None:
        erased = range(self.unit_starts[units.start], self.unit_starts[units.stop])
        self._programmed_blank = {offset for offset in self._programmed_blank if offset not in erased}
        super().erase(units, seconds)

    def may_change(self, units: range) -> bool:
        allowed = not self.is_sealed and not any(map(self.is_write_protected, units))
        if not allowed:
            self.fail("protection", "Protected flash was erased or programmed")
        return allowed

    def fail(self, mistake: str, sentence: str) -> None:
        consequence, flag = self.ERRORS[mistake]
        self.word = b""
        self.refuse(flag, f"{sentence}: {consequence}.")
