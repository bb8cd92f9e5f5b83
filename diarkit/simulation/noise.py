"""Room noise. The `add_` functions add to `mix` (mics, samples) in place."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import signal

from diarkit.simulation.room import add_sound
from diarkit.simulation.venue import Venue
from diarkit.timeline import SAMPLE_RATE, Floats


def add_ventilation_noise(mix: Floats, venue: Venue, snr: float, rng: Generator) -> None:
    """Add ventilation and a projector's fan, `snr` dB below the current level of the first microphone."""
    room, table, _ = venue
    level = np.sqrt(np.mean(mix[0] ** 2)) * 10 ** (-snr / 20)
    fan_response = room.compute_response(np.array([table[0] + 0.7, table[1], room.size[2] - 0.4]), 0)
    fan_response /= np.sqrt(np.sum(fan_response[0] ** 2))
    block_samples = 8 * SAMPLE_RATE
    window = np.sin(np.linspace(0, np.pi, block_samples))
    for start in range(-block_samples // 2, mix.shape[1], block_samples // 2):
        noise = signal.lfilter([0.436], [1, -0.9], room.generate_diffuse_noise(block_samples))
        fan_noise = signal.lfilter([0.6], [1, -0.8], rng.standard_normal(block_samples))
        noise += 0.45 * signal.fftconvolve(fan_noise[None], fan_response, axes=1)[:, :block_samples]
        noise = (level * window * noise)[:, max(0, -start) : mix.shape[1] - start]
        mix[:, max(0, start) : max(0, start) + noise.shape[1]] += noise


def add_table_noise(mix: Floats, venue: Venue, rate: float, rng: Generator) -> None:
    """Add knocks and rustles at the table, `rate` per second."""
    room, table, _ = venue
    responses = []
    for _ in range(6):
        offset = np.array([rng.uniform(-1.4, 1.4), rng.choice([-0.5, 0.5]), 0.05])
        responses.append(room.compute_response(table + offset, 0))
    for start, burst in generate_bursts(mix.shape[1], rate, rng):
        add_sound(mix, start, burst, responses[rng.integers(6)])


def generate_bursts(length: int, rate: float, rng: Generator) -> Iterator[tuple[int, Floats]]:
    """Yield the start sample and the waveform of each knock or rustle in a meeting of `length` samples."""
    for start in rng.integers(0, length - SAMPLE_RATE, int(rate * length / SAMPLE_RATE)):
        samples = int(SAMPLE_RATE * rng.choice([0.03, 0.08, 0.5, 1.2]))
        envelope = np.exp(-np.linspace(0, 4, samples)) * np.repeat(rng.random(samples // 400 + 1), 400)[:samples]
        burst = signal.lfilter([1], [1, -rng.uniform(-0.5, 0.9)], rng.standard_normal(samples)) * envelope
        yield start, burst / burst.std() * 0.04 * 10 ** (rng.uniform(-24, -6) / 20)
