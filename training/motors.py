"""Synthetic vibration of electric motors, cut into windows.

The handbook's data-only figures repeat here because the random numbers are drawn from the same legacy
generator, with the same seed, in the same order. Reordering two draws changes every window after them.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from hil.suite.suite import FloatArray, LabelArray

SEED = 119
SAMPLE_RATE_HZ = 1024.0
SAMPLES = 256
RECORDINGS_PER_CONDITION = 30
HELD_OUT_PER_CONDITION = 9
WINDOWS_PER_RECORDING = 20

SENSOR_REST_VOLTS = 1.65
NOISE_VOLTS = 0.05
SPECTRUM_BINS = slice(1, 65)  # 4 to 256 Hz
BEARING_BINS = slice(25, 63)  # 100 to 248 Hz

Signal = NDArray[np.float64]


class Condition(IntEnum):
    HEALTHY = 0
    UNBALANCED = 1
    WORN_BEARING = 2


SHAFT_VOLTS = {Condition.HEALTHY: 0.45, Condition.UNBALANCED: 0.74, Condition.WORN_BEARING: 0.35}
BEARING_VOLTS = 0.45


@dataclass(frozen=True)
class Dataset:
    """One row per window. A recording is held out whole, or its windows would leak into training."""

    features: FloatArray
    spectra: FloatArray
    labels: LabelArray
    held_out: NDArray[np.bool_]


def make_dataset() -> Dataset:
    random = np.random.RandomState(SEED)
    conditions = [condition for condition in Condition for _ in range(RECORDINGS_PER_CONDITION)]
    volts = np.concatenate([_recording(condition, random) for condition in conditions])
    vibration = volts - volts.mean(axis=1, keepdims=True)
    magnitudes = _magnitudes(vibration)
    return Dataset(
        features=_features(vibration, magnitudes).astype(np.float32),
        spectra=(magnitudes[:, SPECTRUM_BINS] * (2 / SAMPLES)).astype(np.float32),
        labels=np.repeat(conditions, WINDOWS_PER_RECORDING).astype(np.int32),
        held_out=np.repeat(_held_out_recordings(), WINDOWS_PER_RECORDING),
    )


def _recording(condition: Condition, random: np.random.RandomState) -> Signal:
    """One motor: a tone at the shaft's speed and, with a worn bearing, a second one near 160 Hz."""
    shaft_hz = 25 + random.uniform(-1.5, 1.5)
    shaft_volts = SHAFT_VOLTS[condition] * random.uniform(0.6, 1.4)
    bearing_volts = BEARING_VOLTS * random.uniform(0.08, 1.3) if condition is Condition.WORN_BEARING else 0
    bearing_hz = 160 + random.uniform(-20, 20)

    seconds = np.arange(SAMPLES) / SAMPLE_RATE_HZ
    windows = np.full((WINDOWS_PER_RECORDING, SAMPLES), SENSOR_REST_VOLTS)
    for window in windows:
        phases = random.uniform(0, 2 * np.pi, size=2)
        for hz, volts, phase in zip(
            (shaft_hz, bearing_hz), (shaft_volts, bearing_volts), phases, strict=True
        ):
            window += volts * random.uniform(0.95, 1.05) * np.sin(2 * np.pi * hz * seconds + phase)
        window += random.uniform(-NOISE_VOLTS, NOISE_VOLTS, size=SAMPLES)
    return windows


def _magnitudes(vibration: Signal) -> Signal:
    """The spectrum under a periodic Hann window, without its DC and Nyquist bins' energy."""
    magnitudes = np.abs(np.fft.rfft(vibration * np.hanning(SAMPLES + 1)[:-1]))[:, :-1]
    magnitudes[:, 0] = 0
    return magnitudes


def _features(vibration: Signal, magnitudes: Signal) -> Signal:
    """RMS, the strongest frequency, the crest factor, and the bearing band's share of the energy."""
    rms = np.sqrt(np.square(vibration).mean(axis=1))
    energy = np.square(magnitudes)
    crest_factor = np.abs(vibration).max(axis=1) / rms
    bearing_share = energy[:, BEARING_BINS].sum(axis=1) / energy.sum(axis=1)
    return np.column_stack([rms, _strongest_hz(magnitudes), crest_factor, bearing_share])


def _strongest_hz(magnitudes: Signal) -> Signal:
    """The vertex of a parabola through the highest bin and its two neighbours."""
    highest = magnitudes.argmax(axis=1)
    below, top, above = np.take_along_axis(magnitudes, highest[:, None] + [-1, 0, 1], axis=1).T
    vertex: Signal = highest + (below - above) / (2 * (below - 2 * top + above))
    return vertex * (SAMPLE_RATE_HZ / SAMPLES)


def _held_out_recordings() -> NDArray[np.bool_]:
    """A split stratified by condition: shuffle each condition's recordings and keep the last nine."""
    random = np.random.RandomState(SEED)
    held_out = np.zeros((len(Condition), RECORDINGS_PER_CONDITION), dtype=bool)
    for recordings in held_out:
        recordings[random.permutation(RECORDINGS_PER_CONDITION)[-HELD_OUT_PER_CONDITION:]] = True
    return held_out.ravel()
