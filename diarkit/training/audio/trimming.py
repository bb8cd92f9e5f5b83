"""Energy-based trimming of an utterance that one person spoke in a quiet place."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Floats, Mask

MARGIN_FRAMES = 4  # kept on both sides of speech
MAX_PAUSE_FRAMES = 40
SILENCE_DB = -110
SPEECH_FILTER = signal.butter(2, (150, 3800), "bandpass", fs=SAMPLE_RATE, output="sos").astype(np.float32)


class TrimmedUtterance(NamedTuple):
    """An utterance at the gain that gives its speech an RMS of 1."""

    frames: Floats  # (frames, HOP) from the first phrase to the last, with long pauses shortened
    pauses: Floats  # (frames, HOP) far from any phrase: the room tone


def split_frames(samples: Floats) -> Floats:
    return samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)


def find_speech(samples: Floats) -> Mask:
    """Return the frames whose level is well above the noise and near the maximum, for longer than a click lasts."""
    power = np.mean(split_frames(signal.sosfilt(SPEECH_FILTER, samples)) ** 2, axis=1)
    level = 10 * np.log10(ndimage.uniform_filter1d(power, 3).clip(1e-12))
    if (level > SILENCE_DB).sum() < 20:
        return np.zeros(len(level), bool)
    noise_level, loud_level = np.percentile(level[level > SILENCE_DB], [5, 97])
    is_audible = ndimage.binary_closing(level > max(noise_level + 6, loud_level - 36), np.ones(8))
    is_loud = ndimage.binary_opening(level > max(noise_level + 12, loud_level - 18), np.ones(9))
    return ndimage.binary_dilation(ndimage.binary_propagation(is_loud, mask=is_audible), iterations=MARGIN_FRAMES)


def trim_utterance(samples: Floats) -> TrimmedUtterance | None:
    """Remove the leading and trailing silence and shorten long pauses. Return None if there is no speech."""
    frames = split_frames(samples)
    if len(frames) < MARGIN_FRAMES:
        return None
    is_speech = find_speech(samples)
    if not is_speech.any():
        return None
    frames = frames / np.sqrt(np.mean(frames[is_speech] ** 2))
    is_inside = np.maximum.accumulate(is_speech) & np.maximum.accumulate(is_speech[::-1])[::-1]
    is_near_speech = ndimage.binary_dilation(is_speech, iterations=MAX_PAUSE_FRAMES // 2)
    return TrimmedUtterance(frames[is_inside & is_near_speech], frames[~is_near_speech])
