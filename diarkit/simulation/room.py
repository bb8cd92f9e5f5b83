"""The acoustics of a room. Positions are (x, y, z) in metres."""

import itertools
from functools import lru_cache, partial

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from diarkit.timeline import SAMPLE_RATE, Floats

SPEED_OF_SOUND = 343.0  # in metres per second
EARLY_SECONDS = 0.06  # of reflections that are computed from image sources


class Room:
    """A shoebox room: image sources for the early reflections, then a decaying diffuse field."""

    def __init__(self, size: Floats, rt60: float, mics: Floats, rng: Generator) -> None:
        self.size = size
        self.rt60 = rt60
        self.mics = mics
        self.rng = rng
        area = 2 * (size[0] * size[1] + size[1] * size[2] + size[0] * size[2])
        self.reflection_coefficient = np.exp(-0.0805 * size.prod() / (area * rt60))
        self.cells = np.array(list(itertools.product(range(-5, 6), range(-5, 6), range(-8, 9))))
        self.image_jitter = rng.normal(0, 0.05, self.cells.shape) * self.cells.any(1, keepdims=True)
        # Maps an FFT size to the spectra of the coherence filters.
        self.get_mixing_spectra = lru_cache(maxsize=1)(partial(fft.rfft, compute_coherence_filters(mics)))

    def generate_diffuse_noise(self, sample_count: int) -> Floats:
        """Return (mics, samples) white noise with the spatial coherence of a diffuse field."""
        size = fft.next_fast_len(sample_count, real=True)
        white = fft.rfft(self.rng.standard_normal((len(self.mics), size)))
        return fft.irfft(np.einsum("ijf,jf->if", self.get_mixing_spectra(size), white), size)[:, :sample_count]

    def compute_early_reflections(self, source: Floats, azimuth: float, tap_count: int) -> Floats:
        """Return (2, mics, taps) responses: of an omnidirectional source, and of one with a lobe towards `azimuth`."""
        odd = self.cells % 2
        images = self.cells * self.size + np.where(odd, self.size - source, source) + self.image_jitter
        orientations = (1 - 2 * odd) * [np.cos(azimuth), np.sin(azimuth), 0]
        oversampled_taps = int((EARLY_SECONDS + 0.01) * SAMPLE_RATE) * 8
        parts = np.zeros((2, len(self.mics), tap_count))
        for index, mic in enumerate(self.mics):
            distance = np.linalg.norm(mic - images, axis=1)
            is_early = distance < EARLY_SECONDS * SPEED_OF_SOUND
            gain = (self.reflection_coefficient ** np.abs(self.cells).sum(1) / distance)[is_early]
            lobe = 0.6 + 0.4 * (((mic - images) * orientations).sum(1) / distance)[is_early]
            tap_indices = np.round(distance[is_early] / SPEED_OF_SOUND * SAMPLE_RATE * 8).astype(int)
            for part, weights in zip(parts, (gain, gain * lobe), strict=True):
                impulses = np.bincount(tap_indices, weights, oversampled_taps)
                part[index, : oversampled_taps // 8] = 8 * signal.resample_poly(impulses, 1, 8)
        return parts

    def compute_response(self, source: Floats, azimuth: float) -> Floats:
        """Return the (mics, taps) impulse responses of a talker, who is directional above 700 Hz."""
        tap_count = int(self.rt60 * SAMPLE_RATE)
        omni_early, directional_early = self.compute_early_reflections(source, azimuth, tap_count)
        time = np.arange(tap_count) / SAMPLE_RATE
        density = 4 * np.pi * SPEED_OF_SOUND / (self.size.prod() * SAMPLE_RATE)
        noise = self.generate_diffuse_noise(tap_count)
        tail = noise * np.sqrt(density) * 10 ** (-3 * time / self.rt60) * (time >= EARLY_SECONDS)
        omni = omni_early + tail
        directional = directional_early + 0.64 * tail
        return directional + signal.lfilter(*signal.butter(1, 700, fs=SAMPLE_RATE), omni - directional)


def compute_coherence_filters(mics: Floats) -> Floats:
    """Return (mics, mics, taps) filters that turn independent noises into a diffuse field."""
    spacing = np.linalg.norm(mics[:, None] - mics, axis=2)
    coherence = np.sinc(2 * fft.rfftfreq(512, 1 / SAMPLE_RATE)[:, None, None] * spacing / SPEED_OF_SOUND)
    eigenvalues, eigenvectors = np.linalg.eigh(coherence)
    root = eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None] @ eigenvectors.transpose(0, 2, 1)
    return np.roll(fft.irfft(root, axis=0), 256, 0).transpose(1, 2, 0)


def add_sound(mix: Floats, start: int, dry: Floats, response: Floats) -> None:
    """Add `dry`, convolved with `response`, to `mix` (mics, samples) from sample `start` on."""
    wet = signal.fftconvolve(dry[None].astype("f"), response.astype("f"), axes=1)[:, : mix.shape[1] - start]
    mix[:, start : start + wet.shape[1]] += wet
