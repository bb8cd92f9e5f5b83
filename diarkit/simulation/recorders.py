"""Simulated recorders: from the sound at each microphone to its recorded samples."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import signal

from diarkit.simulation.scenes import Layout
from diarkit.timeline import SAMPLE_RATE, Floats


def record_channels(mix: Floats, layout: Layout, rng: Generator, one_clock: bool = False) -> Iterator[Floats]:
    """Yield each channel with a random spectral tilt, gain and sensor noise. An array's channels are nearly matched."""
    scale = 0.02 / mix[0].std()
    is_matched = layout in ("array", "ceiling")
    for index, sound in enumerate(mix):
        tilt = 0 if is_matched else rng.uniform(-0.4, 0.5)
        gain_db = rng.normal(0, 1 if is_matched else 3)
        noise_rms = 0.02 * 10 ** (-rng.uniform(32 if is_matched else 16, 40) / 20)
        channel = signal.lfilter([1, -tilt], 1, sound * scale) + rng.normal(0, noise_rms, len(sound))
        if layout == "phones" and index:
            shifted = apply_clock_error(channel, rng)  # drawn even with `one_clock`, so that later draws match
            channel = channel if one_clock else shifted
        yield np.clip(channel * 10 ** (gain_db / 20), -1, 1)


def apply_clock_error(channel: Floats, rng: Generator) -> Floats:
    """Simulate a separate recorder: it starts up to 20 s late, and its clock drifts by up to 100 ppm."""
    drifted = signal.resample_poly(channel, 20000 + int(rng.choice([-2, -1, 1, 2])), 20000)
    return drifted[rng.integers(SAMPLE_RATE, 20 * SAMPLE_RATE) :]
