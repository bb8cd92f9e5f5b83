"""Short one-channel training mixtures, with as many properties randomized as possible."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from diarkit.audio.source import make_wav_entry, open_entry
from diarkit.simulation.channel import generate_impulse_response, simulate_recorder
from diarkit.simulation.sounds import (
    EVENT_WEIGHTS,
    apply_envelope,
    apply_filter,
    draw_coloration,
    draw_log_uniform,
    generate_background,
    generate_breath,
    generate_gain_drift,
    generate_knock,
    generate_rumble,
    generate_rustle,
    make_bandpass,
    normalize_rms,
)
from diarkit.simulation.turns import draw_excerpt
from diarkit.timeline import SAMPLE_RATE, Floats, Turn, to_samples

MixtureStyle = Literal["plain", "restless", "orderly"]


class MixtureSources(NamedTuple):
    voices: Sequence[Path]
    patterns: Sequence[Path]
    noises: Sequence[Path]


@lru_cache(maxsize=512)
def load_normalized(path: Path) -> Floats:
    audio = open_entry(path.stem, make_wav_entry(path))
    return normalize_rms(audio.read(0, min(audio.samples, 600 * SAMPLE_RATE))[0])


def generate_mixture(
    sources: MixtureSources, seconds: float, rng: Generator, style: MixtureStyle = "plain"
) -> tuple[Floats, list[Turn]]:
    """Return a mixture and its turns. The speech has an RMS of about 1 before the recorder's gain is applied.

    The `restless` style is more conversational: longer hesitations, varying timbre, and some very quiet speakers. The
    `orderly` style is an interview or a lecture: up to three speakers, who do not overlap.
    """
    if style == "orderly":
        turns = _draw_orderly_turns(seconds, rng)
    else:
        turns = _draw_pattern_turns(sources.patterns, seconds, rng)
    sample_count = to_samples(seconds)
    is_restless = style == "restless"
    rt60 = rng.uniform(0.15, 0.85)
    drr_db = rng.uniform(10, 30) if rng.random() < 0.35 else rng.uniform(-7, 8)
    mix = np.zeros(sample_count, np.float32)
    level_std_db = rng.uniform(1, 6)
    for speaker in sorted({turn.speaker for turn in turns}):
        voice = load_normalized(sources.voices[int(rng.integers(len(sources.voices)))])
        speaker_turns = [turn for turn in turns if turn.speaker == speaker]
        dry = _render_speaker(voice, speaker_turns, sample_count, rng, is_restless)
        if is_restless and drr_db > 10 and rng.random() < 0.2:
            dry *= 10 ** (-rng.uniform(6, 18) / 20)
        speaker_drr_db = drr_db + rng.normal(0, 3)
        wet = np.zeros(sample_count, np.float32)
        for part in _vary_timbre(dry, rng) if is_restless else [dry]:
            wet += signal.oaconvolve(part, generate_impulse_response(rng, rt60, speaker_drr_db))[:sample_count]
        mix += wet * 10 ** (rng.normal(0, level_std_db) / 20)
    snr = rng.uniform(18 + 10 * is_restless, 55) if drr_db > 10 else rng.uniform(6, 34)
    dense_noise_db = min(rng.uniform(0, 28) - snr, rng.uniform(-16, -6))
    sounds = [_generate_noise_events(sources.noises, sample_count, rng) for _ in range(2)]
    for _ in range(rng.binomial(2, 0.3 if len(turns) > 8 else 0.7)):
        sounds.append(_generate_dense_noise(sources.noises, sample_count, rng) * 10 ** (dense_noise_db / 20))
    for sound in sounds:
        response = generate_impulse_response(rng, rt60, rng.choice([drr_db, 25]))
        mix += signal.oaconvolve(sound, response)[:sample_count]
    min_attenuation_db = 36 if is_restless else 27  # of a background speaker
    speech_seconds = sum(turn.end - turn.start for turn in turns)
    if snr > min_attenuation_db + 3 and speech_seconds > seconds / 6 and rng.random() < 0.6:
        background_speech = _generate_background_speaker(sources, seconds, rng)
        mix += background_speech * 10 ** (-rng.uniform(max(min_attenuation_db, snr - 18), snr + 2) / 20)
    return simulate_recorder(rng, mix + generate_background(rng, seconds)[:sample_count] * 10 ** (-snr / 20)), turns


def _draw_pattern_turns(patterns: Sequence[Path], seconds: float, rng: Generator) -> list[Turn]:
    """Return turns from real meetings. Some mixtures keep only the short turns, or none."""
    turns = [Turn(round(start, 2), round(end, 2), name) for start, end, name in draw_excerpt(patterns, seconds, rng)]
    max_seconds = rng.choice([np.inf, 2, 0], p=[0.74, 0.19, 0.07])
    return [turn for turn in turns if 0.1 < turn.end - turn.start < max_seconds]


def _draw_orderly_turns(seconds: float, rng: Generator) -> list[Turn]:
    speaker_count = rng.choice([1, 2, 2, 2, 3])
    typical_seconds = draw_log_uniform(rng, 2, 12)
    max_pause_seconds = rng.uniform(0.3, 2)
    turns = []
    start = round(rng.uniform(0, 2), 2)
    speaker = 0
    while start < seconds - 1:
        end = round(min(start + typical_seconds * draw_log_uniform(rng, 0.4, 1.8), seconds), 2)
        turns.append(Turn(start, end, str(speaker)))
        start = round(end + rng.uniform(0, max_pause_seconds), 2)
        speaker = (speaker + rng.choice(3, p=[0.2, 0.7, 0.1])) % speaker_count
    return turns


def _render_speaker(
    voice: Floats, turns: list[Turn], sample_count: int, rng: Generator, is_restless: bool = False
) -> Floats:
    """Render one speaker's turns. Speed perturbation of `voice` simulates a different speaker."""
    track = np.zeros(sample_count, np.float32)
    speed = draw_log_uniform(rng, 0.82, 1.18)
    hesitation_rate = rng.choice([0, 0.15, 0.4])
    for start, end, _ in turns:
        first = to_samples(start)
        last = min(to_samples(end), sample_count)
        turn_speed = speed * rng.normal(1, 0.04 if is_restless else 0.025)
        turn_hesitation_rate = hesitation_rate + 0.1 * is_restless
        max_pause_seconds = 0.8 if is_restless else 0.4
        sound = _draw_hesitant_speech(voice, last - first, turn_speed, turn_hesitation_rate, max_pause_seconds, rng)
        effort_db = rng.normal(0, 3) - 4 * (end - start < 1)
        sound = signal.lfilter([1, -np.clip(0.05 * effort_db, -0.7, 0.6)], 1, sound)
        if end - start < 0.8 and rng.random() < 0.4:  # "mm-hm"
            sound = normalize_rms(apply_filter(sound, make_bandpass(50, draw_log_uniform(rng, 300, 700), 1.5)))
        final_gain = 10 ** (-rng.uniform(0, 20 if is_restless else 12) / 20)
        fade_out = np.interp(np.arange(len(sound))[::-1], [0, 8000], [final_gain, 1])
        gain_drift = generate_gain_drift(rng, len(sound), 1.5, 2.5)
        sound *= fade_out * gain_drift * signal.windows.tukey(len(sound), 640 / len(sound))
        track[first:last] += sound * 10 ** (effort_db / 20)
    return apply_filter(track, draw_coloration(rng, rng.normal(0, 0.8), 2.5))


def _vary_timbre(dry: Floats, rng: Generator) -> Iterator[Floats]:
    """Yield three parts of `dry`, each with a different frequency response, which alternate every few seconds."""
    seconds = len(dry) // SAMPLE_RATE + 1
    changes = np.cumsum(rng.random(seconds) < draw_log_uniform(rng, 0.03, 0.3))
    states = rng.integers(3, size=seconds + 1)[changes]
    strength = rng.uniform(0, 1)
    for state in range(3):
        weight = np.interp(np.arange(len(dry)) / SAMPLE_RATE, np.arange(seconds), states == state)
        yield apply_filter(dry * weight, draw_coloration(rng, rng.normal(0, strength), 2.5 * strength))


def _draw_hesitant_speech(
    voice: Floats, sample_count: int, speed: float, hesitation_rate: float, max_pause_seconds: float, rng: Generator
) -> Floats:
    """Return speech with `hesitation_rate` short pauses or sustained vowels a second. Both are labelled as speech."""
    source_samples = int(sample_count * speed) + 400
    source = voice.take(rng.integers(len(voice)) + np.arange(source_samples), mode="wrap")
    sound = soxr.resample(source, speed * SAMPLE_RATE, SAMPLE_RATE, "LQ")
    for _ in range(rng.poisson(hesitation_rate * sample_count / SAMPLE_RATE) if sample_count > 4000 else 0):
        position = rng.integers(1600, sample_count - 1600)
        if rng.random() < 0.5 or sample_count - position < SAMPLE_RATE:
            position += int(np.abs(sound[position : position + 1000]).argmax())
            filler = _sustain_vowel(sound[position - 640 : position], to_samples(rng.uniform(0.1, 0.5)), rng)
        else:
            sound[position - 320 : position + 320] *= np.abs(np.linspace(-1, 1, 640))
            filler = np.zeros(to_samples(rng.uniform(0.1, max_pause_seconds)), np.float32)
        sound = np.concatenate([sound[:position], filler, sound[position:]])
    return sound[:sample_count]


def _sustain_vowel(recent: Floats, sample_count: int, rng: Generator) -> Floats:
    """Repeat the last pitch period of `recent`, with a small drift."""
    period = 40 + int(np.correlate(recent, recent[-320:])[::-1][40:240].argmax())
    pitch_drift = generate_gain_drift(rng, sample_count, 12, 0.2)
    phase = np.cumsum(pitch_drift * np.linspace(1, rng.uniform(0.9, 1.03), sample_count))
    vowel = np.interp(phase, np.arange(period), recent[-period:], period=period)
    return (vowel * generate_gain_drift(rng, sample_count, 20, 1)).astype(np.float32)


def _generate_noise_events(noises: Sequence[Path], sample_count: int, rng: Generator) -> Floats:
    """Return a track with noise events of a few kinds, at similar levels."""
    track = np.zeros(sample_count, np.float32)
    level_db = rng.uniform(-26, -2)
    probabilities = rng.dirichlet(np.array([*EVENT_WEIGHTS.values(), 3 * bool(noises) + 1e-9]) / 5)
    event_count = rng.poisson(draw_log_uniform(rng, 0.03, 0.7) * sample_count / SAMPLE_RATE)
    for kind in rng.choice(len(probabilities), event_count, p=probabilities):
        sound = list(EVENT_WEIGHTS)[kind](rng) if kind < len(EVENT_WEIGHTS) else _draw_recorded_noise(noises, rng)
        start = rng.integers(sample_count)
        track[start : start + len(sound)] += sound[: sample_count - start] * 10 ** (rng.normal(level_db, 5) / 20)
    return track


def _generate_background_speaker(sources: MixtureSources, seconds: float, rng: Generator) -> Floats:
    """Return the muffled speech of a speaker outside the room, who is not labelled."""
    voice = load_normalized(sources.voices[int(rng.integers(len(sources.voices)))])
    sample_count = to_samples(seconds)
    turns = draw_excerpt(sources.patterns, seconds, rng)
    speaker_turns = [turn for turn in turns if turn.speaker == turns[-1].speaker and turn.end - turn.start > 0.1]
    dry = _render_speaker(voice, speaker_turns, sample_count, rng)
    dry = apply_filter(dry, make_bandpass(100, draw_log_uniform(rng, 1000, 8000), 1))
    response = generate_impulse_response(rng, rng.uniform(0.2, 0.9), rng.uniform(-10, 8))
    return signal.oaconvolve(dry, response)[:sample_count]


def _generate_dense_noise(noises: Sequence[Path], sample_count: int, rng: Generator) -> Floats:
    """Return bursts of many short, varied sounds, as of people who sit down, write or fidget."""
    generators: list[Callable[[Generator], Floats]] = [generate_knock] * 3
    generators += [generate_rumble, generate_rustle, generate_breath]
    if noises:
        generators += [partial(_draw_recorded_noise, noises, max_seconds=0.5)] * 2
    sounds = []
    for kind in rng.choice(len(generators), 24, p=rng.dirichlet(np.full(len(generators), 0.6))):
        sound = generators[kind](rng)
        sounds.append(apply_envelope(rng, sound[:6000]) if len(sound) > 6000 else sound)
    track = np.zeros(sample_count, np.float32)
    density = generate_gain_drift(rng, sample_count, draw_log_uniform(rng, 0.1, 1), 9).clip(max=3)
    event_count = int(draw_log_uniform(rng, 1.5, 25) * sample_count / SAMPLE_RATE)
    quantiles = rng.uniform(0, density.sum(dtype=float), event_count)
    for start in np.searchsorted(np.cumsum(density[:-1], dtype=float), quantiles):
        sound = sounds[rng.integers(len(sounds))]
        pitched = np.interp(np.arange(0, len(sound), draw_log_uniform(rng, 0.7, 1.3)), np.arange(len(sound)), sound)
        track[start : start + len(pitched)] += pitched[: sample_count - start] * 10 ** (rng.normal(0, 6) / 20)
    coloration = draw_coloration(rng, rng.uniform(-4, 1), 4, 20)
    return normalize_rms(apply_filter(track * np.sqrt(density), coloration))


def _draw_recorded_noise(noises: Sequence[Path], rng: Generator, max_seconds: float = 6) -> Floats:
    recording = load_normalized(noises[int(rng.integers(len(noises)))])
    speed = draw_log_uniform(rng, 0.4, 1.5)
    sample_count = to_samples(draw_log_uniform(rng, max_seconds / 20, max_seconds) * speed)
    part = recording.take(rng.integers(len(recording)) + np.arange(sample_count), mode="wrap")
    return apply_envelope(rng, soxr.resample(part, speed * SAMPLE_RATE, SAMPLE_RATE, "LQ"))
