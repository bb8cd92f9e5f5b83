"""Level normalization: mix channels that have one speaker each, and amplify a faint channel."""

from collections.abc import Iterator

import numpy as np

from diarkit.audio.blocks import INT16_SCALE, Audio, Samples, quantize_to_int16, spool_blocks
from diarkit.timeline import SAMPLE_RATE, Floats, split_range

TARGET_SPEECH_POWER = 3e8  # on the scale of `Envelope.level`
MAX_RELATIVE_GAIN = 1e3  # in power, relative to the loudest channel's; a channel with no speech has only noise
DITHER_RMS = 4e-5  # about 50 dB below the speech
FAINT_PEAK = 0.01
TARGET_PEAK = 0.7


def amplify_if_faint(channel: Audio) -> Audio:
    """Return `channel`, amplified if it is too faint for the 16-bit WAV that Kaldi requires."""
    gain = np.float32(compute_int16_gain(channel, FAINT_PEAK))
    return channel if gain == 1 else spool_blocks((gain * block.T for block in channel), 1, np.float32)


def compute_int16_gain(channel: Audio, sufficient_peak: float = np.inf) -> float:
    """Return the gain to `TARGET_PEAK`; or 1 if 16 bits can hold `channel`, or if it reaches `sufficient_peak`."""
    peak = 0.0
    exceeds_int16 = False
    for block in channel:
        peak = max(peak, float(np.abs(block).max()))
        if peak >= sufficient_peak:
            return 1.0
        exceeds_int16 = exceeds_int16 or peak > 1 or bool((block * INT16_SCALE % 1).any())
    return TARGET_PEAK / max(peak, 1e-30) if exceeds_int16 else 1.0


def mix_channels(channels: Audio, levels: Floats) -> Audio:
    """Return the sum of the channels, each with the gain sqrt(TARGET_SPEECH_POWER / level).

    `levels` is (channels,): the speech power of each channel, or 0 to exclude it.

    Dither is added, because the detectors measure speech against the noise, and a noise gate leaves none. A second of
    digital silence gets no dither: otherwise the noise of a microphone that was muted for a while would be detected as
    speech.
    """
    min_level = max(levels.max() / MAX_RELATIVE_GAIN, 1e-12)
    gains = np.sqrt(TARGET_SPEECH_POWER / np.maximum(levels, min_level)) * (levels > 0)

    def generate_blocks() -> Iterator[Samples]:
        rng = np.random.default_rng(0)
        for block in channels:
            mixed = gains[None].astype(np.float32) @ block
            noise = np.float32(DITHER_RMS * 12**0.5) * (rng.random(mixed.shape, np.float32) - np.float32(0.5))
            for start, stop in split_range(0, mixed.shape[1], SAMPLE_RATE):
                noise[:, start:stop] *= mixed[:, start:stop].any()
            yield mixed + noise

    return quantize_to_int16(generate_blocks())
