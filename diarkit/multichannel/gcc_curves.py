"""The raw values of the spatial stream: GCC-PHAT at some lags of some pairs of microphones, then level differences.

The cross-spectra are weighted towards onsets, where the direct sound arrives before its reflections.
Frames are of 20 ms.
"""

from collections.abc import Iterator
from copy import copy
from functools import cache
from itertools import combinations

import numpy as np
from scipy import fft

from diarkit.audio.blocks import Audio
from diarkit.features.spectrum import filterbank, window
from diarkit.multichannel.gcc_phat import cut_frames
from diarkit.parallel.compiled import compiled
from diarkit.parallel.threads import map_threads
from diarkit.timeline import HOP_SAMPLES, SUBSAMPLING, Floats, Labels, Span, split_range

WINDOW_SAMPLES = 512
BIN_COUNT = 256
MAX_PAIRS = 16
MAX_LAGS = 480
CHUNK_FRAMES = 48  # few enough to fit in the CPU cache
LEVEL_BAND_COUNT = 4
HISTORY_FRAMES = 2  # before a chunk, relative to which its onsets are detected
# A bin's onset is the power above these multiples of its recent power and of its noise.
REVERB_WEIGHT = np.float32(0.3)
NOISE_WEIGHT = np.float32(4)


def choose_pairs(channel_count: int) -> Labels:
    """Return all pairs if there are few; else adjacent and opposite channels, which are near and far in most arrays."""
    pairs = list(combinations(range(channel_count), 2))
    preferred_gaps = [1, channel_count // 2, 3, 2]

    def get_priority(pair: tuple[int, int]) -> int:
        gap = pair[1] - pair[0]
        return preferred_gaps.index(gap) if gap in preferred_gaps else len(preferred_gaps)

    pairs.sort(key=get_priority)
    return np.array(pairs[:MAX_PAIRS])


class GccCurveExtractor:
    def __init__(self, mics: Audio, channels: list[int], chunks: list[Span]) -> None:
        """Estimate the noise, and select the lags with the most persistent peaks.

        `channels` are the channels of `mics` to use. `chunks` are short spans of speech, on which both are estimated.
        """
        self.mics = mics
        self.channels = np.array(channels)
        self.pairs = choose_pairs(len(channels))
        self.taper = np.sqrt(window("hanning", WINDOW_SAMPLES))
        self.bank = filterbank(WINDOW_SAMPLES, LEVEL_BAND_COUNT, 100, 7000)[:BIN_COUNT]
        powers = [power.mean(axis=0) for chunk in chunks[::2] for _, power in self._iterate_spectra(chunk)]
        self.noise = np.percentile(np.concatenate(powers), 15, axis=0).astype(np.float32)
        means = np.concatenate(list(map_threads(self._average_cross_spectra, chunks))) @ _build_inverse_dft().T
        strengths = ((means**2) ** 2).reshape(len(chunks), -1).sum(axis=0)
        kept_lags = np.sort(np.argsort(-strengths, kind="stable")[:MAX_LAGS])
        # For so few lags, a matrix product is faster than an FFT.
        self.transform = _build_inverse_dft()[kept_lags % WINDOW_SAMPLES]
        # The boundaries of each pair's rows in `transform`.
        self.edges = kept_lags.searchsorted(np.arange(len(self.pairs) + 1) * WINDOW_SAMPLES)

    def with_audio(self, mics: Audio) -> "GccCurveExtractor":
        """Return a copy with the same channels, noise and lags, for other audio from these microphones."""
        extractor = copy(self)
        extractor.mics = mics
        return extractor

    def extract_features(self, block: Span) -> Floats:
        """Return the (frames, dims) GCC-PHAT values and level differences of the frames of `block`."""
        parts = []
        for phases, power in self._iterate_spectra(block):
            weights = _weigh_onsets(power, self.noise)
            curves = _correlate(phases, weights, self.pairs, self.transform, self.edges)
            parts.append((curves, power[:, HISTORY_FRAMES:] @ self.bank, weights[None] @ self.bank))
        curves, powers, band_weights = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        levels = np.log(powers + 1e-12)
        levels = (levels - levels.mean(axis=0)).clip(-3, 3) * (band_weights / self.bank.sum(axis=0)) / 4
        return np.concatenate([curves.T, *levels], axis=1)

    def _average_cross_spectra(self, chunk: Span) -> Floats:
        ((phases, power),) = self._iterate_spectra(chunk)
        weights = _weigh_onsets(power, self.noise)
        return np.array([_compute_cross_spectrum(phases[a], phases[b], weights).mean(axis=0) for a, b in self.pairs])

    def _iterate_spectra(self, block: Span) -> Iterator[tuple[Floats, Floats]]:
        """Yield the phases and the (channels, frames, bins) powers of each chunk, with `HISTORY_FRAMES` before it."""
        hop = HOP_SAMPLES * SUBSAMPLING
        frame_count = block[1] - block[0]
        first = (block[0] - HISTORY_FRAMES) * hop + hop // 2 - WINDOW_SAMPLES // 2
        samples = self.mics.read(first, first + (frame_count + HISTORY_FRAMES - 1) * hop + WINDOW_SAMPLES)
        for start, stop in split_range(0, frame_count, CHUNK_FRAMES):
            frames = np.empty((len(self.channels), stop - start + HISTORY_FRAMES, WINDOW_SAMPLES), np.float32)
            _cut_channels(samples, self.channels, start * hop, hop, self.taper, frames)
            yield frames, _whiten(fft.rfft(frames).view(np.float32), frames)


@cache
def _build_inverse_dft() -> Floats:
    """Return the (lags, 2 * BIN_COUNT) inverse DFT matrix, for spectra stored as real parts, then imaginary parts."""
    halves = [fft.irfft(part * np.eye(BIN_COUNT), WINDOW_SAMPLES) for part in (1, 1j)]
    return np.vstack(halves).T.astype(np.float32, order="C")


@compiled()
def _cut_channels(samples: Floats, channels: Labels, first: int, hop: int, taper: Floats, out: Floats) -> None:
    for row, channel in enumerate(channels):
        cut_frames(samples[channel, first:], hop, taper, out[row])


@compiled(fastmath=True, error_model="numpy")
def _whiten(spectra: Floats, phases: Floats) -> Floats:
    """Return the powers of `spectra`, which are interleaved complex. Write the cosines, then sines, to `phases`."""
    power = np.empty((len(spectra), spectra.shape[1], BIN_COUNT), np.float32)
    for channel in range(len(spectra)):
        for t in range(spectra.shape[1]):
            for k in range(BIN_COUNT):
                real = spectra[channel, t, 2 * k]
                imaginary = spectra[channel, t, 2 * k + 1]
                power[channel, t, k] = real * real + imaginary * imaginary
                scale = np.float32(1) / np.sqrt(power[channel, t, k] + np.float32(1e-30))
                phases[channel, t, k] = real * scale
                phases[channel, t, BIN_COUNT + k] = imaginary * scale
    return power


@compiled(fastmath=True, error_model="numpy")
def _weigh_onsets(power: Floats, noise: Floats) -> Floats:
    """Return (frames, bins) weights: the onset fraction of each bin, which is direct sound. Scale `power` by them.

    The weights are normalized per frame, so quiet frames count almost as much as loud ones.
    """
    mean = np.zeros(power.shape[1:], np.float32)
    weights = np.empty((power.shape[1] - HISTORY_FRAMES, BIN_COUNT), np.float32)
    for channel in range(len(power)):
        for t in range(len(mean)):
            for k in range(BIN_COUNT):
                mean[t, k] += power[channel, t, k] / np.float32(len(power))
    for t in range(len(weights)):
        current = HISTORY_FRAMES + t
        sum_squares = np.float32(0)
        for k in range(BIN_COUNT):
            expected = REVERB_WEIGHT * max(mean[current - 1, k], mean[current - 2, k]) + NOISE_WEIGHT * noise[k]
            weights[t, k] = max(mean[current, k] - expected, np.float32(0)) / (mean[current, k] + np.float32(1e-20))
            sum_squares += weights[t, k] * weights[t, k]
        scale = np.float32(1 / (np.sqrt(sum_squares / BIN_COUNT) + 0.05))
        for k in range(BIN_COUNT):
            weights[t, k] *= scale
        for channel in range(len(power)):
            for k in range(BIN_COUNT):
                power[channel, current, k] *= weights[t, k]
    return weights


@compiled(fastmath=True)
def _compute_cross_spectrum(x: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the (frames, 2 * BIN_COUNT) weighted cross-spectrum of two channels' phases."""
    cross = np.empty((len(weights), 2 * BIN_COUNT), np.float32)
    for t in range(len(weights)):
        for k in range(BIN_COUNT):
            x_real = x[HISTORY_FRAMES + t, k]
            x_imag = x[HISTORY_FRAMES + t, BIN_COUNT + k]
            y_real = y[HISTORY_FRAMES + t, k]
            y_imag = y[HISTORY_FRAMES + t, BIN_COUNT + k]
            weight = weights[t, k]
            cross[t, k] = weight * (x_real * y_real + x_imag * y_imag)
            cross[t, BIN_COUNT + k] = weight * (x_imag * y_real - x_real * y_imag)
    return cross


@compiled()
def _correlate(phases: Floats, weights: Floats, pairs: Labels, transform: Floats, edges: Labels) -> Floats:
    """Return the (selected lags, frames) GCC-PHAT values of all `pairs`."""
    curves = np.empty((len(transform), len(weights)), np.float32)
    for pair in range(len(pairs)):
        first = edges[pair]
        last = edges[pair + 1]
        if last > first:
            cross = _compute_cross_spectrum(phases[pairs[pair, 0]], phases[pairs[pair, 1]], weights)
            np.dot(transform[first:last], cross.T, curves[first:last])
    return curves
