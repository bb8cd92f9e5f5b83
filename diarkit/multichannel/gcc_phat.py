"""Delays between microphones by GCC-PHAT (ICSI 2.1, eq. 4 and 5).

A delay is in samples, and positive if a sound reaches a channel later than the reference.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from diarkit.audio.blocks import Audio
from diarkit.features.spectrum import get_bin_frequencies, get_fft_size, window
from diarkit.parallel.compiled import compiled
from diarkit.parallel.progress import track_progress
from diarkit.parallel.threads import run_in_threads
from diarkit.timeline import Floats, Labels, Mask, Span, find_spans, split_range

Lags = NDArray[np.int16]

BLOCK_WINDOWS = 47
JUMP_SAMPLES = 4.0  # a smaller change of delay is head movement, not a speaker change
PROBE_SAMPLES = 8192
PROBE_MAX_LAG = 960  # in samples
PROBE_BAND_HZ = (100, 3800)  # which every codec passes
MIN_PEAK_SIGMAS = 5.5  # in standard deviations of the correlation; chance peaks are lower


class GccPeaks(NamedTuple):
    """The highest peaks of each correlation, highest first: (channels, windows, peaks)."""

    lags: Lags
    heights: Floats  # 1 for identical signals, 0 where there is no peak


class GccWindows(NamedTuple):
    """Window `w` of `length` samples is centred on sample `first + w * hop`.

    With `parts` above 1 its cross-spectrum is the sum of those of so many shorter frames, end to end. Neighbouring
    windows share those frames, and all the FFTs are shorter.
    """

    length: int
    hop: int
    parts: int = 1
    first: int = 0


def find_gcc_peaks(
    mics: Audio, reference: int, polarity: Floats, window_mask: Mask, windows: GccWindows, max_lag: int, peak_count: int
) -> GccPeaks:
    """Return the highest peaks of GCC-PHAT (eq. 4 and 5): R(d) = IFFT(X conj(X_ref) / |X conj(X_ref)|)(d).

    Args:
        mics: (channels, samples).
        reference: the channel against which each of the others is correlated.
        polarity: (channels,), 1; -1 for an inverted channel; or 0 for one that gets no peaks.
        window_mask: (windows,), the windows to compute.
        windows: their length and positions.
        max_lag: the largest delay looked for, either way, in samples.
        peak_count: the peaks kept in each window.
    """
    shape = (mics.channels, len(window_mask), peak_count)
    peaks = GccPeaks(np.zeros(shape, np.int16), np.zeros(shape, np.float32))
    length, hop, parts, first = windows
    frame_samples = length // parts
    frame_hop = hop if parts == 1 else length // parts
    taper = _make_taper(frame_samples, parts)
    fft_length = get_fft_size(max(frame_samples, 4 * max_lag))
    others = sorted(set(np.flatnonzero(polarity).tolist()) - {reference})

    def correlate_block(block: Span) -> None:
        start, stop = block
        first_sample = first + start * hop - length // 2
        samples = mics.read(first_sample, first_sample + (stop - start - 1) * hop + length)
        frames = np.zeros(((samples.shape[1] - frame_samples) // frame_hop + 1, fft_length), np.float32)

        def compute_spectra(channel: int) -> Floats:
            cut_frames(samples[channel], frame_hop, taper * np.float32(polarity[channel]), frames)
            return fft.rfft(frames).view(np.float32)

        reference_spectra = compute_spectra(reference)
        for channel in others:
            cross = _apply_phase_transform(compute_spectra(channel), reference_spectra, hop // frame_hop, parts)
            curves = fft.irfft(cross.view(np.complex64), fft_length, overwrite_x=True)
            _pick_peaks(curves, max_lag, peaks.lags[channel, start:stop], peaks.heights[channel, start:stop])

    blocks = (block for span in find_spans(window_mask) for block in split_range(*span, BLOCK_WINDOWS))
    run_in_threads(correlate_block, track_progress("delays", blocks))
    return peaks


def probe_delays(channel: Audio, anchor: Audio, starts: Labels, anchor_starts: Labels) -> tuple[Labels, Floats]:
    """Return the delay of `channel` against `anchor` in each excerpt, and the height of its GCC-PHAT peak.

    The height is negative if one channel is inverted, and 0 if the peak is not significant. `starts` and
    `anchor_starts` are the first samples of the excerpts, of `PROBE_SAMPLES` each, in the two channels.
    """
    hertz = get_bin_frequencies(PROBE_SAMPLES)
    taper = _make_taper(PROBE_SAMPLES, 2)
    band = ((hertz >= PROBE_BAND_HZ[0]) & (hertz <= PROBE_BAND_HZ[1])).astype(np.float32)
    lags = np.zeros(len(starts), np.intp)
    heights = np.zeros(len(starts), np.float32)
    candidate_lags = np.arange(-PROBE_MAX_LAG, PROBE_MAX_LAG + 1)

    def compute_spectra(audio: Audio, frame_starts: Labels) -> Floats:
        frames = np.concatenate([audio.read(first, first + PROBE_SAMPLES) for first in frame_starts.tolist()])
        return fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * taper).view(np.float32)

    for start, stop in split_range(0, len(starts), BLOCK_WINDOWS):
        rows = slice(start, stop)
        spectra = compute_spectra(channel, starts[rows])
        cross = _apply_phase_transform(spectra, compute_spectra(anchor, anchor_starts[rows]), 1, 1)
        curves = fft.irfft(cross.view(np.complex64) * band, PROBE_SAMPLES)[:, candidate_lags] / band.mean()
        best = np.abs(curves).argmax(axis=1)
        peaks = curves[np.arange(len(best)), best]
        # Two simultaneous transients raise the whole curve nearby, even if they are unrelated.
        noise_std = np.maximum(curves.std(axis=1), 1 / np.sqrt(2 * band.sum()))
        lags[rows] = candidate_lags[best]
        heights[rows] = peaks * (np.abs(peaks) > MIN_PEAK_SIGMAS * noise_std)
    return lags, heights


def _make_taper(length: int, parts: int) -> Floats:
    """Return the analysis window. Frames that do not overlap are tapered only at their ends, to use more audio."""
    return window("hanning", length) if parts == 1 else np.minimum(4 * window("hanning", length), 1)


@compiled(fastmath=True)
def cut_frames(samples: Floats, hop: int, taper: Floats, out: Floats) -> None:
    for t in range(len(out)):
        frame = samples[t * hop :]
        row = out[t]
        for n in range(len(taper)):
            row[n] = frame[n] * taper[n]


@compiled(fastmath=True, error_model="numpy")
def _apply_phase_transform(spectra: Floats, anchor: Floats, stride: int, parts: int) -> Floats:
    """Return eq. 4 for each window, from (frames, bins) spectra with interleaved real and imaginary parts."""
    cross = np.zeros(((len(spectra) - parts) // stride + 1, spectra.shape[1]), np.float32)
    for w in range(len(cross)):
        z = cross[w]
        for part in range(parts):
            x = spectra[w * stride + part]
            y = anchor[w * stride + part]
            for k in range(len(z) // 2):
                z[2 * k] += x[2 * k] * y[2 * k] + x[2 * k + 1] * y[2 * k + 1]
                z[2 * k + 1] += x[2 * k + 1] * y[2 * k] - x[2 * k] * y[2 * k + 1]
        for k in range(len(z) // 2):
            scale = np.float32(1) / np.sqrt(z[2 * k] * z[2 * k] + z[2 * k + 1] * z[2 * k + 1] + np.float32(1e-35))
            z[2 * k] *= scale
            z[2 * k + 1] *= scale
    return cross


@compiled()
def _pick_peaks(curves: Floats, max_lag: int, lags: Lags, heights: Floats) -> None:
    """Insertion-sort the local maxima into `lags` and `heights`. Negative lags index from the end of a curve."""
    for w in range(len(curves)):
        curve = curves[w]
        last = lags.shape[1] - 1
        for lag in range(-max_lag, max_lag + 1):
            if curve[lag] > heights[w, last] and curve[lag - 1] < curve[lag] >= curve[lag + 1]:
                index = last
                while index > 0 and heights[w, index - 1] < curve[lag]:
                    lags[w, index] = lags[w, index - 1]
                    heights[w, index] = heights[w, index - 1]
                    index -= 1
                lags[w, index] = lag
                heights[w, index] = curve[lag]


def track_delays(peaks: GccPeaks, noise_threshold: float, noise_percent: float, continuity: float) -> Lags:
    """Return (windows, channels) delays: one peak of each window, chosen by height and continuity.

    Viterbi's algorithm finds the path with the largest sum of the peaks' heights, each relative to its window's
    highest, minus continuity * min(|change of delay| / JUMP_SAMPLES, 1) at each change.

    Args:
        peaks: from `find_gcc_peaks`.
        noise_threshold: a window whose highest peak is lower is noise, and keeps the previous delay.
        noise_percent: this percentage of the windows, those with the lowest peaks, is also noise.
        continuity: the cost of a jump in delay.
    """
    delays = np.zeros(peaks.lags.shape[:2], np.int16)
    for lags, heights, track in zip(peaks.lags, peaks.heights, delays, strict=True):
        highest = heights[:, 0]
        if not highest.any():
            continue
        is_reliable = highest >= max(noise_threshold, np.percentile(highest[highest > 0], noise_percent))
        if is_reliable.any():
            scores = heights[is_reliable] / highest[is_reliable, None]
            chosen = _find_viterbi_path(lags[is_reliable], scores, continuity)
            track[:] = chosen[np.maximum(np.cumsum(is_reliable) - 1, 0)]
    return delays.T


@compiled()
def _find_viterbi_path(lags: Lags, scores: Floats, continuity: float) -> Lags:
    window_count, peak_count = lags.shape
    totals = np.zeros((window_count, peak_count))
    backpointers = np.zeros((window_count, peak_count), np.int8)
    for w in range(window_count):
        for peak in range(peak_count):
            best = -np.inf if w else 0.0
            for previous in range(peak_count if w else 0):
                jump = min(abs(lags[w, peak] - lags[w - 1, previous]) / JUMP_SAMPLES, 1.0)
                total = totals[w - 1, previous] - continuity * jump
                if total > best:
                    best = total
                    backpointers[w, peak] = previous
            totals[w, peak] = best + scores[w, peak]
    path = np.empty(window_count, np.int16)
    peak = int(np.argmax(totals[-1]))
    for w in range(window_count - 1, -1, -1):
        path[w] = lags[w, peak]
        peak = backpointers[w, peak]
    return path
