"""Synthetic non-speech sounds for training a detector. Each has an RMS of about 1 over its duration."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from diarkit.timeline import SAMPLE_RATE, Floats

FrequencyResponse = Callable[[Floats], Floats]  # dB, by frequency in Hz


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def normalize_rms(sound: Floats) -> Floats:
    return (sound / (np.sqrt(np.mean(sound**2)) + 1e-12)).astype(np.float32)


def apply_filter(sound: Floats, gain: FrequencyResponse) -> Floats:
    size = fft.next_fast_len(len(sound) + 256, real=True)
    hertz = fft.rfftfreq(size, 1 / SAMPLE_RATE)
    grid = np.geomspace(5, SAMPLE_RATE / 2, 400)
    response = np.interp(hertz, grid, 10 ** (gain(grid) / 20)).astype(np.float32)
    return fft.irfft(fft.rfft(sound.astype(np.float32), size) * response, size)[: len(sound)]


def draw_coloration(rng: Generator, slope: float, ripple: float, knot_count: int = 10) -> FrequencyResponse:
    """Return a response with a `slope` in dB per octave, and random deviations of about `ripple` dB."""
    knots = np.sort(rng.uniform(5, 13, knot_count))
    deviations = rng.normal(0, ripple, knot_count)
    return lambda hertz: slope * np.log2(np.maximum(hertz, 30) / 1000) + np.interp(np.log2(hertz), knots, deviations)


def make_bandpass(low: float, high: float, order: float = 2) -> FrequencyResponse:
    return lambda hertz: -10 * np.log10((1 + (low / hertz) ** (2 * order)) * (1 + (hertz / high) ** (2 * order)))


def generate_gain_drift(rng: Generator, sample_count: int, knot_rate: float, std_db: float) -> Floats:
    """Return a gain for each sample, interpolated between `knot_rate` random values per second."""
    knots = 10 ** (rng.normal(0, std_db, int(sample_count / SAMPLE_RATE * knot_rate) + 2) / 20)
    return np.interp(np.linspace(0, len(knots) - 1, sample_count), np.arange(len(knots)), knots).astype(np.float32)


def generate_noise(rng: Generator, seconds: float, *gains: FrequencyResponse) -> Floats:
    white = rng.standard_normal(int(seconds * SAMPLE_RATE), np.float32)
    return normalize_rms(apply_filter(white, lambda hertz: sum((gain(hertz) for gain in gains), 0 * hertz)))


def apply_envelope(rng: Generator, sound: Floats) -> Floats:
    """Apply a random, smooth attack and decay."""
    phase = np.linspace(0, 1, len(sound)) ** draw_log_uniform(rng, 0.3, 1.5)
    return normalize_rms(sound * np.abs(np.sin(np.pi * phase)) ** rng.uniform(0.5, 2))


def generate_background(rng: Generator, seconds: float) -> Floats:
    """Return ventilation and electronic noise, sometimes with a harmonic hum."""
    coloration = draw_coloration(rng, rng.uniform(-8, 0), 4, 16)
    sound = generate_noise(rng, seconds, coloration, make_bandpass(draw_log_uniform(rng, 10, 200), 9000))
    sound *= generate_gain_drift(rng, len(sound), draw_log_uniform(rng, 0.05, 3), rng.choice([0, 0.7, 2.5]))
    if rng.random() < 0.35:
        pitch = rng.choice([50, 60, draw_log_uniform(rng, 80, 1500)])
        time = np.arange(SAMPLE_RATE) / SAMPLE_RATE
        harmonics = range(1, rng.integers(2, 12))
        tone = np.sum([rng.random() / n * np.sin(2 * np.pi * round(pitch * n) * time) for n in harmonics], axis=0)
        sound += draw_log_uniform(rng, 0.05, 4) * np.resize(normalize_rms(tone), len(sound))
    return sound


def generate_breath(rng: Generator) -> Floats:
    """Return a breath, sigh or sniff, sometimes with the wind noise that it causes on a close microphone."""
    seconds = draw_log_uniform(rng, 0.15, 2)
    passband = make_bandpass(draw_log_uniform(rng, 100, 1500), draw_log_uniform(rng, 1500, 8000), 1)
    sound = generate_noise(rng, seconds, passband, draw_coloration(rng, rng.uniform(-4, 1), 6, 24))
    if rng.random() < 0.4:
        sound += draw_log_uniform(rng, 0.3, 8) * _generate_wind(rng, seconds)
    return apply_envelope(rng, sound)


def _generate_wind(rng: Generator, seconds: float) -> Floats:
    passband = make_bandpass(draw_log_uniform(rng, 10, 90), draw_log_uniform(rng, 50, 500), rng.uniform(1, 3))
    sound = generate_noise(rng, seconds, passband, draw_coloration(rng, 0, 4))
    return sound * generate_gain_drift(rng, len(sound), draw_log_uniform(rng, 3, 40), 5)


def generate_rumble(rng: Generator) -> Floats:
    """Return the sound of wind, microphone handling or a rolling chair."""
    return apply_envelope(rng, _generate_wind(rng, draw_log_uniform(rng, 0.08, 4)))


def generate_rustle(rng: Generator) -> Floats:
    """Return the sound of paper, cloth or a pen."""
    seconds = draw_log_uniform(rng, 0.15, 5)
    coloration = draw_coloration(rng, rng.uniform(-5, 3), 5, 16)
    sound = generate_noise(rng, seconds, coloration, make_bandpass(draw_log_uniform(rng, 30, 1500), 9000))
    fast_gain = generate_gain_drift(rng, len(sound), draw_log_uniform(rng, 30, 600), rng.uniform(2, 9))
    slow_gain = generate_gain_drift(rng, len(sound), draw_log_uniform(rng, 2, 12), rng.uniform(2, 9))
    return apply_envelope(rng, sound * fast_gain * slow_gain)


def generate_knock(rng: Generator) -> Floats:
    """Return an impact: a click with decaying resonances."""
    decay = draw_log_uniform(rng, 0.004, 0.12)
    time = np.arange(int((6 * decay + 0.01) * SAMPLE_RATE)) / SAMPLE_RATE
    coloration = draw_coloration(rng, rng.uniform(-9, 2), 6)
    click = generate_noise(rng, len(time) / SAMPLE_RATE + 0.01, coloration)[: len(time)]
    sound = click * np.exp(-time / (decay * rng.uniform(0.1, 1)))
    lowest_hz = draw_log_uniform(rng, 50, 2000)
    for _ in range(rng.integers(6)):
        sound += rng.random() * np.sin(2 * np.pi * lowest_hz * rng.uniform(1, 3.9) * time) * np.exp(-time / decay)
    return normalize_rms(sound)


def generate_taps(rng: Generator) -> Floats:
    """Return the sound of typing, footsteps or drumming fingers."""
    impulses = np.zeros(int(draw_log_uniform(rng, 0.7, 6) * SAMPLE_RATE), np.float32)
    sound = np.zeros_like(impulses)
    rate = draw_log_uniform(rng, 1.5, 10)
    for _ in range(3):
        impulses[:] = 0
        positions = rng.integers(len(impulses), size=int(len(impulses) / SAMPLE_RATE * rate / 3) + 1)
        impulses[positions] = rng.uniform(0.2, 1, len(positions))
        sound += signal.oaconvolve(impulses, generate_knock(rng))[: len(impulses)]
    return normalize_rms(sound) / 2


def _synthesize_note(pitch: Floats, partials: Floats) -> Floats:
    """Return a periodic wave with the amplitudes `partials`. `pitch` is in Hz, for each sample."""
    partials = partials[: max(1, int(SAMPLE_RATE / 2 / pitch.max()))]
    wavetable = fft.irfft(np.concatenate([[0], partials]) * 1j, 2048)
    return normalize_rms(wavetable[(np.cumsum(pitch) * 2048 / SAMPLE_RATE).astype(int) % 2048])


def generate_squeak(rng: Generator) -> Floats:
    """Return the sound of a chair, a marker pen or a beep."""
    sample_count = int(draw_log_uniform(rng, 0.05, 0.8) * SAMPLE_RATE)
    pitch = draw_log_uniform(rng, 500, 3500) * generate_gain_drift(rng, sample_count, 15, rng.choice([0, 0.7]))
    return apply_envelope(rng, _synthesize_note(pitch, rng.random(6) ** 3))


def generate_music(rng: Generator) -> Floats:
    """Return a few instruments in one key, sometimes with drums."""
    sound = np.zeros(int(rng.uniform(4, 25) * SAMPLE_RATE), np.float32)
    beat_samples = int(rng.uniform(0.12, 0.4) * SAMPLE_RATE)
    tonic_hz = draw_log_uniform(rng, 50, 100)
    for _ in range(rng.integers(1, 5)):
        partials = rng.random(24) / np.arange(1, 25) ** rng.uniform(0.5, 2.5)
        octave = rng.integers(4)
        length = beat_samples * rng.choice([1, 2, 4, 8])
        decay = rng.choice([0, 2, 6])
        envelope = signal.windows.tukey(length, 0.05) * np.exp(-decay * np.linspace(0, 1, length))
        vibrato = 1 + rng.choice([0, 0.008]) * np.sin(2 * np.pi * 5.5 * np.arange(length) / SAMPLE_RATE)
        for start in range(0, len(sound) - length, length):
            pitch = tonic_hz * 2 ** (octave + rng.choice([0, 2, 4, 5, 7, 9, 11, 12]) / 12)
            sound[start : start + length] += _synthesize_note(pitch * vibrato, partials) * envelope
    for beats_per_hit in rng.choice([1, 2, 4], rng.integers(3)):
        impulses = np.arange(len(sound)) % (beat_samples * beats_per_hit) == 0
        sound += signal.oaconvolve(impulses, generate_knock(rng))[: len(sound)]
    return normalize_rms(sound)


# The relative frequency of each kind of event.
EVENT_WEIGHTS: dict[Callable[[Generator], Floats], float] = {
    generate_breath: 6,
    generate_rumble: 4,
    generate_rustle: 4,
    generate_knock: 5,
    generate_taps: 1.2,
    generate_squeak: 0.6,
    generate_music: 0.12,
}
