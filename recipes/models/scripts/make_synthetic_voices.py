#!/usr/bin/env python3
"""Synthesize voices with eSpeak NG and with a source-filter model, so that synthetic speech counts as speech."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import signal
from typer import Argument, Option

from diarkit.cli import script
from diarkit.formats.rttm import format_rttm_lines
from diarkit.simulation.espeak import SpeechSynthesizer
from diarkit.simulation.sounds import draw_log_uniform
from diarkit.timeline import SAMPLE_RATE, Floats, Turn

CLIP_COUNT = 5  # per voice
ESPEAK_VARIANTS = [*(f"m{index}" for index in range(1, 8)), *(f"f{index}" for index in range(1, 6))]
FORMANT_RANGES_HZ = (260, 760), (820, 2300), (2200, 3050)


def synthesize_espeak_clips(synthesiser: SpeechSynthesizer, rng: Generator) -> list[Floats]:
    """Return clips of one random eSpeak voice, which reads random syllables and numbers."""
    voice = f"{rng.choice(['en', 'en-us', 'de', 'es', 'fr'])}+{rng.choice(ESPEAK_VARIANTS)}"
    pitch = int(rng.integers(15, 80))
    words = [
        consonant + vowel + coda for consonant in "bdfghklmnprstvw" for vowel in "aeiou" for coda in ("", "n", "t")
    ]
    words += list(map(str, range(100)))
    texts = (" ".join(rng.choice(words, rng.integers(6, 16))) for _ in range(CLIP_COUNT))
    return [synthesiser.synthesize_speech(text, voice, pitch, int(rng.integers(140, 190))) for text in texts]


def synthesize_vowel_clips(rng: Generator) -> list[Floats]:
    """Return clips of one random voice: a pulse train through the formants of one vowel after another."""
    pitch = draw_log_uniform(rng, 85, 260)
    formant_scale = rng.uniform(0.85, 1.25)
    tilt = rng.uniform(-0.7, 0.97)
    aspiration = draw_log_uniform(rng, 0.005, 0.04)
    bandwidth = rng.uniform(80, 160)

    def synthesize_syllable() -> Floats:
        length = int(rng.uniform(0.09, 0.18) * SAMPLE_RATE)
        phase = np.arange(length) * pitch * rng.uniform(0.88, 1.12) / SAMPLE_RATE
        source = np.diff(np.floor(phase), prepend=0) + aspiration * rng.standard_normal(length)
        vowel = aspiration * source
        for number, (low, high) in enumerate(FORMANT_RANGES_HZ, 1):
            formant = rng.uniform(low, high) * formant_scale
            vowel += signal.lfilter(*signal.iirpeak(formant, formant / bandwidth, SAMPLE_RATE), source) / number
        vowel = signal.lfilter([1], [1, -tilt], vowel)
        return vowel / vowel.std() * signal.windows.tukey(length, rng.uniform(0.2, 0.6)) * rng.uniform(0.3, 1.5)

    return [np.concatenate([synthesize_syllable() for _ in range(rng.integers(15, 50))]) for _ in range(CLIP_COUNT)]


def write_dialogue(path: Path, voices: list[list[Floats]], rng: Generator) -> None:
    """Write the clips of `voices` in random order, in turns of about two clips, with an RTTM."""
    parts = []
    turns = []
    sample_count = 0
    speaker_order = rng.permutation(np.arange(len(voices)).repeat(CLIP_COUNT))
    for index, speaker in enumerate(speaker_order):
        clips = [voices[speaker][clip] for clip in rng.permutation(CLIP_COUNT)[: 1 + index % 2]]
        samples = np.concatenate(clips)
        pause = np.zeros(int(rng.uniform(0.5, 1.5) * SAMPLE_RATE))
        parts += [pause, 0.05 * samples / samples.std()]
        sample_count += len(pause) + len(samples)
        turns.append(Turn((sample_count - len(samples)) / SAMPLE_RATE, sample_count / SAMPLE_RATE, f"voice{speaker}"))
    noise = draw_log_uniform(rng, 2e-4, 3e-3) * rng.standard_normal(sample_count)
    soundfile.write(path, (np.concatenate(parts) + noise).clip(-1, 1), SAMPLE_RATE)
    path.with_suffix(".rttm").write_text("".join(f"{line}\n" for line in format_rttm_lines(path.stem, turns)))


def main(
    output_directory: Annotated[Path, Argument(help="Output directory: <voice>-<clip>.flac.")],
    voice_count: Annotated[int, Option(min=1, help="Voices of each synthesizer.")] = 50,
    dialogues: Annotated[bool, Option("--dialogues", help="Write so many labelled dialogues of each instead.")] = False,
) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    synthesiser = SpeechSynthesizer()
    rng = np.random.default_rng(int(dialogues))
    synthesizers: dict[str, Callable[[Generator], list[Floats]]] = {
        "espeak": partial(synthesize_espeak_clips, synthesiser),
        "vowels": synthesize_vowel_clips,
    }
    for index in range(voice_count):
        for name, synthesize_clips in synthesizers.items():
            if dialogues:
                voices = [synthesize_clips(rng) for _ in range(1 + index % 3)]
                write_dialogue(output_directory / f"{name}{index:03}.wav", voices, rng)
                continue
            for clip_index, samples in enumerate(synthesize_clips(rng)):
                padded = np.pad(0.5 * samples / np.abs(samples).max(), SAMPLE_RATE // 2)
                padded += 1e-4 * rng.standard_normal(len(padded))
                soundfile.write(output_directory / f"{name}{index:03}-{clip_index}.flac", padded, SAMPLE_RATE)


if __name__ == "__main__":
    script(main)
