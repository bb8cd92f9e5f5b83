"""Synthetic speakers and microphone arrays, so that the tests need no corpus."""

from functools import cache

import numpy as np
import soundfile as sf
from scipy import signal

from diarkit.timeline import Turn

RATE = 16000
VOWEL_FORMANTS_HZ = np.array(
    [[730, 1090, 2440], [270, 2290, 3010], [530, 1840, 2480], [570, 840, 2410], [300, 870, 2240]]
)
VOICES = {"ann": (210, 1.2, 0.3), "bob": (105, 0.9, 0.95), "cy": (150, 1.05, -0.6)}  # pitch, formant scale, tilt
PATTERN = [("ann", 7), ("bob", 6), ("ann", 5), ("bob", 8), ("ann", 6), ("bob", 5)]


def synthesize_voice(name, seconds, rng):
    """Return synthetic syllables: a pulse train at the speaker's pitch, filtered by the formants of random vowels."""
    pitch, scale, tilt = VOICES[name]
    syllables = []
    for _ in range(int(seconds * 8) + 1):
        length = RATE // 8
        phase = np.cumsum(np.full(length, pitch * rng.uniform(0.9, 1.1) / RATE))
        excitation = np.diff(np.floor(phase), prepend=0) + 0.02 * rng.standard_normal(length)
        syllable = sum(
            signal.lfilter(*signal.iirpeak(formant, formant / 120, RATE), excitation) / (index + 1)
            for index, formant in enumerate(VOWEL_FORMANTS_HZ[rng.integers(5)] * scale)
        )
        syllable = signal.lfilter([1], [1, -tilt], syllable + 0.02 * excitation)
        syllables.append(syllable / syllable.std() * signal.windows.tukey(length, 0.3) * rng.uniform(0.3, 1.5))
    return 0.05 * np.concatenate(syllables)[: int(seconds * RATE)]


@cache
def synthesize_meeting(channels=1, seed=0, pattern=tuple(PATTERN), noise=0.001):
    """Return (channels, samples) audio and its turns. Each speaker has a different delay on each channel.

    `pattern` holds (speaker, seconds) pairs, and `noise` is the standard deviation of the added white noise.
    """
    rng = np.random.default_rng(seed)
    turns = []
    start_time = 1.0
    for speaker, seconds in pattern:
        turns.append(Turn(start_time, start_time + seconds, speaker))
        start_time += seconds + 1.5
    samples = noise * rng.standard_normal((channels, int(start_time * RATE)))
    for start, end, speaker in turns:
        speech = synthesize_voice(speaker, end - start, rng)
        for channel in range(channels):
            offset = int(start * RATE) + get_delay_samples(speaker, channel)
            samples[channel, offset : offset + len(speech)] += speech
    return (np.rint(samples * 32768) / 32768).astype(np.float32), turns


def get_delay_samples(name, channel):
    return {"ann": 7, "bob": -11, "cy": 3}[name] * channel


def write_audio_file(path, samples, rate=RATE, subtype="PCM_16"):
    path.parent.mkdir(parents=True, exist_ok=True)
    sf.write(path, np.atleast_2d(samples).T, rate, subtype)
    return path


def write_tables(directory, **tables):
    """Write each keyword's lines to the file of that name, and return `directory`. `wav` stands for wav.scp."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, lines in tables.items():
        (directory / {"wav": "wav.scp"}.get(name, name)).write_text("".join(f"{line}\n" for line in lines))
    return directory
