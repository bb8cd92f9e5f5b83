"""Short-time power spectra and filterbanks, computed as Kaldi computes them."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from diarkit.audio.blocks import INT16_SCALE, Audio
from diarkit.parallel.compiled import compiled
from diarkit.parallel.progress import track_progress
from diarkit.parallel.threads import map_threads
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Floats, Labels, Mask, split_range

BLOCK_SAMPLES = 30 * SAMPLE_RATE
FFT_BATCH_VALUES = 1 << 17  # frames times FFT size, for a batch that fits in the CPU cache
POWER_FLOOR = np.finfo(np.float32).eps


class Spectra(NamedTuple):
    rows: Labels  # on the meeting's frame grid
    power: Floats  # (frames, bands), of samples on the scale of int16
    energy: Floats  # (frames,), before pre-emphasis and window


@cache
def window(kind: str, length: int) -> Floats:
    shape = np.hamming(length) if kind == "hamming" else np.hanning(length)
    return (shape**0.85 if kind == "povey" else shape).astype(np.float32)


def get_fft_size(length: int) -> int:
    return 1 << (length - 1).bit_length()


def get_bin_frequencies(length: int) -> Floats:
    """Return the frequencies in Hz of the FFT bins for a window of `length` samples."""
    return np.fft.rfftfreq(get_fft_size(length), 1 / SAMPLE_RATE)


def convert_to_mel(hertz: Floats) -> Floats:
    return 1127 * np.log1p(hertz / 700)


@cache
def filterbank(length: int, bands: int, low: float, high: float, scale: str = "mel") -> Floats:
    """Return (bins, bands) triangular filters that overlap by half, evenly spaced on the mel or the linear `scale`."""
    warp = convert_to_mel if scale == "mel" else np.asarray
    bottom, top = warp(np.array([low, high]))
    edges, step = np.linspace(bottom, top, bands + 2, retstep=True)
    distance = np.abs(warp(get_bin_frequencies(length))[:, None] - edges[1:-1]) / step
    return np.maximum(1 - distance, 0).astype(np.float32)


def band_spectra(
    audio: Audio,
    frame_mask: Mask,
    taper: Floats,
    bank: Floats,
    emphasis: float = 0.0,
    centred: bool = True,
    step: int = 1,
) -> Iterator[Spectra]:
    """Yield the filterbank powers of one channel, block by block.

    Args:
        audio: one channel.
        frame_mask: (frames,), the frames to compute.
        taper: the analysis window.
        bank: the (bins, bands) filterbank.
        emphasis: the pre-emphasis coefficient.
        centred: whether each window is centred on its frame; otherwise both start at the same sample.
        step: the number of 10 ms frames in each row of `frame_mask` and of the result.
    """
    hop = HOP_SAMPLES * step
    lead_samples = (len(taper) // 2 - hop // 2) if centred else 0

    def compute_block(rows: Labels) -> Spectra:
        start = int(rows[0]) * hop - lead_samples
        stop = int(rows[-1]) * hop - lead_samples + len(taper)
        samples = _read_mirrored(audio, start, stop)
        starts = (rows - rows[0]) * hop
        size = get_fft_size(len(taper))
        frames = np.zeros((min(max(FFT_BATCH_VALUES // size, 1), len(rows)), size), np.float32)
        power = np.empty((len(rows), *bank.shape[1:]), np.float32)
        energy = np.empty(len(rows), np.float32)
        for first, last in split_range(0, len(rows), len(frames)):
            energy[first:last] = _cut_frames(samples, starts[first:last], taper, np.float32(emphasis), frames)
            spectra = fft.rfft(frames[: last - first]).view(np.float32)
            np.matmul(_compute_power(spectra), bank, out=power[first:last])
        return Spectra(rows, power, energy)

    spans = track_progress("spectra", split_range(0, len(frame_mask), BLOCK_SAMPLES // hop))
    blocks = (first + np.flatnonzero(frame_mask[first:last]) for first, last in spans)
    return map_threads(compute_block, filter(len, blocks))


def _read_mirrored(audio: Audio, start: int, stop: int) -> Floats:
    samples = audio.read(max(start, 0), min(stop, audio.samples))[0] * np.float32(INT16_SCALE)
    padding = (max(-start, 0), max(stop - audio.samples, 0))
    return np.pad(samples, padding, "symmetric") if any(padding) else samples


@compiled(fastmath=True)
def _cut_frames(samples: Floats, starts: Labels, taper: Floats, preemphasis: np.float32, out: Floats) -> Floats:
    """Remove each frame's mean, pre-emphasize it and window it into `out`. Return the frames' energies."""
    length = len(taper)
    energies = np.empty(len(starts), np.float32)
    for t, start in enumerate(starts):
        frame = samples[start : start + length]
        row = out[t]
        mean = np.float32(0)
        energy = np.float32(0)
        for n in range(length):
            mean += frame[n]
        mean /= np.float32(length)
        for n in range(length):
            energy += (frame[n] - mean) * (frame[n] - mean)
        energies[t] = energy
        row[0] = ((frame[0] - mean) - preemphasis * (frame[0] - mean)) * taper[0]
        for n in range(length - 1):
            row[n + 1] = ((frame[n + 1] - mean) - preemphasis * (frame[n] - mean)) * taper[n + 1]
    return energies


@compiled(fastmath=True)
def _compute_power(interleaved: Floats) -> Floats:
    """Return the squared magnitudes of spectra whose real and imaginary parts are `interleaved`."""
    power = np.empty((len(interleaved), interleaved.shape[1] // 2), np.float32)
    for t in range(len(interleaved)):
        for k in range(power.shape[1]):
            real = interleaved[t, 2 * k]
            imaginary = interleaved[t, 2 * k + 1]
            power[t, k] = real * real + imaginary * imaginary
    return power
