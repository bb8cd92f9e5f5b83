"""A random acoustic channel between a sound and its file: room, microphone, gain and codec."""

import io

import numpy as np
import soundfile
from numpy.random import Generator

from diarkit.simulation.sounds import (
    apply_filter,
    draw_coloration,
    draw_log_uniform,
    generate_noise,
    make_bandpass,
    normalize_rms,
)
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Floats, split_range

CODECS = [("OGG", "OPUS"), ("OGG", "VORBIS"), ("MP3", "MPEG_LAYER_III"), ("WAV", "ULAW")]


def generate_impulse_response(rng: Generator, rt60: float, drr_db: float) -> Floats:
    """Return an impulse response of unit energy, with the direct-to-reverberant ratio `drr_db`."""
    time = np.arange(int(rt60 * SAMPLE_RATE)) / SAMPLE_RATE
    cutoff_hz = draw_log_uniform(rng, 800, 5000)
    wideband = generate_noise(rng, rt60, make_bandpass(40, 8000, 1))[: len(time)]
    lowpass = generate_noise(rng, rt60, make_bandpass(40, cutoff_hz, 1))[: len(time)]
    tail = wideband * 10 ** (-4.5 * time / rt60) + lowpass * 10 ** (-3 * time / rt60)
    tail *= rng.random(len(time)) < 0.02 + (time / 0.04) ** 2  # early reflections are sparse
    response = tail / np.linalg.norm(tail)
    response[0] = 10 ** (drr_db / 20)
    return (response / np.linalg.norm(response)).astype(np.float32)


def simulate_recorder(rng: Generator, sound: Floats) -> Floats:
    """Apply a random frequency response and gain; sometimes also a noise gate, clipping or a codec."""
    cutoff_hz = rng.choice([12000, 7200, 5500, 3600], p=[0.6, 0.15, 0.1, 0.15])
    coloration = draw_coloration(rng, rng.normal(0, 1.2), 3)
    passband = make_bandpass(draw_log_uniform(rng, 15, 300), cutoff_hz, rng.uniform(2, 8))
    sound = normalize_rms(apply_filter(sound, lambda hertz: coloration(hertz) + passband(hertz)))
    if rng.random() < 0.08:
        sound = _apply_noise_gate(sound, rng.uniform(10, 35), rng.choice([0, 0.05]))
    is_clipped = rng.random() < 0.05
    sound = np.clip(sound * (0.4 if is_clipped else draw_log_uniform(rng, 0.001, 0.08)), -1, 1)
    return _apply_random_codec(rng, sound) if rng.random() < 0.08 else sound


def _apply_noise_gate(sound: Floats, percentile: float, closed_gain: float) -> Floats:
    """Scale the frames below `percentile` of the levels by `closed_gain`, as conferencing software does."""
    frames = sound[: len(sound) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    levels = np.convolve((frames**2).mean(axis=1), np.ones(30), "same")
    gains = np.where(levels > np.percentile(levels, percentile), 1, closed_gain)
    return sound * np.interp(np.arange(len(sound)) / HOP_SAMPLES, np.arange(len(gains)), gains)


def _apply_random_codec(rng: Generator, sound: Floats) -> Floats:
    buffer = io.BytesIO()
    container, codec = CODECS[rng.integers(len(CODECS))]
    compression = None if codec == "ULAW" else rng.uniform(0.6, 0.97)
    with soundfile.SoundFile(
        buffer, "w", SAMPLE_RATE, 1, codec, format=container, compression_level=compression
    ) as out:
        for start, stop in split_range(0, len(sound), 60 * SAMPLE_RATE):  # Vorbis overflows the stack on more
            out.write(sound[start:stop])
    buffer.seek(0)
    return soundfile.read(buffer, len(sound), dtype="float32", fill_value=0)[0]
