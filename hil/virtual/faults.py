"""The random faults that a probe ID can ask for. Each is seeded, so a run can be repeated."""

import random

_CLEAN_AFTER_A_GLITCH = 40  # transfers; enough for a reset or a batch to be tried again


class Noise:
    """Drops or flips about one byte in 2,000, however the bytes are grouped."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)
        self._clean_left = self._gap()

    def _gap(self) -> int:
        return int(self._random.expovariate(1 / 2000))

    def __call__(self, data: bytes) -> bytes:
        result = bytearray()
        while len(data) > self._clean_left:
            result += data[: self._clean_left]
            if self._random.random() < 0.5:
                result.append(data[self._clean_left] ^ 1 << self._random.randrange(8))
            data, self._clean_left = data[self._clean_left + 1 :], self._gap()
        self._clean_left -= len(data)
        return bytes(result + data)


class Glitches:
    """Says which debug transfers fail.

    One fails soon after every 50 timed sections or so, which puts some among a run's few transfers.
    Others fail by count, each after eight times as many as the last, so any retried job can finish.
    """

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)
        self._gap = self._transfers_left = self._random.randint(200, 300)
        self._sections_left = 8
        self._soon = False
        self._since_last = 0

    def on_timed_section(self) -> None:
        self._sections_left -= 1
        if self._sections_left == 0:
            self._sections_left = self._random.randint(30, 70)
            self._soon = True

    def __call__(self) -> bool:
        self._transfers_left -= 1
        if self._transfers_left == 0:
            self._gap = self._transfers_left = 8 * self._gap
        elif not (self._soon and self._since_last >= _CLEAN_AFTER_A_GLITCH):
            self._since_last += 1
            return False
        self._soon, self._since_last = False, 0
        return True
