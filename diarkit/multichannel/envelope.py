"""A channel's power envelope, by which two channels can be compared with no common clock, gain or polarity.

Frames are of 20 ms.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from diarkit.audio.blocks import Audio
from diarkit.audio.views import concatenate_excerpts
from diarkit.core.lazy import lazy_property
from diarkit.features.spectrum import band_spectra, filterbank, window
from diarkit.timeline import HOP_SAMPLES, SUBSAMPLING, Floats, Mask

FRAME_SAMPLES = HOP_SAMPLES * SUBSAMPLING  # of a 20 ms frame
WINDOW_SAMPLES = 512
MARGIN_FRAMES = 2  # that the longest window extends to each side
BAND_COUNT = 4
LOW_HZ = 150  # the telephone band
HIGH_HZ = 3800
SILENCE_POWER = 1e-12  # below any power but that of digital silence, on the scale of int16
PEAK_FRAMES = 25  # the peak power is the level that half a second of frames reaches
NOISE_FLOOR_RATIO = 1e-5  # the lower bound of the noise, relative to the peak power
ACTIVITY_RATIO = 8.0  # relative to the noise; a channel that stays below has no speech
MIN_RELATIVE_POWER = 0.02  # relative to `Envelope.level`; less is a pause, or another speaker
EXCERPT_COUNT = 24  # in `are_envelopes_synchronous`
EXCERPT_FRAMES = 50
MIN_DELTA_CORRELATION = 0.3  # unrelated speech stays below 0.15


class Envelope:
    """The subband powers of one channel. `power` is (frames, bands)."""

    def __init__(self, channel: Audio) -> None:
        bank = filterbank(WINDOW_SAMPLES, BAND_COUNT, LOW_HZ, HIGH_HZ)
        self.power = compute_band_powers(channel, 0, -(-channel.frames // SUBSAMPLING), bank)
        self.total_power = self.power.sum(axis=1)
        self.is_nonsilent = self.total_power > SILENCE_POWER
        self._deltas: dict[int, Floats] = {}

    @lazy_property
    def peak_power(self) -> float:
        return float(np.sort(self.total_power)[-PEAK_FRAMES:][0]) if len(self.total_power) else 0.0

    @lazy_property
    def noise(self) -> Floats:
        """The (bands,) noise power. Digital silence counts as minimal noise, since a gate may have left no other."""
        noise = np.percentile(self.power, 10, axis=0) if len(self.power) else np.zeros(BAND_COUNT)
        floor = max(NOISE_FLOOR_RATIO * self.peak_power / BAND_COUNT, SILENCE_POWER)
        return np.maximum(noise, floor).astype(np.float32)

    @lazy_property
    def has_activity(self) -> bool:
        """Whether the channel has more than silence or stationary noise."""
        powers = self.total_power[self.is_nonsilent]
        return bool(len(powers) and self.peak_power > ACTIVITY_RATIO * np.percentile(powers, 10))

    @lazy_property
    def level(self) -> float:
        """The 90th percentile of the power of the frames that are well above the noise."""
        powers = self.total_power[self.total_power > ACTIVITY_RATIO * self.noise.sum()]
        return float(np.percentile(powers, 90)) if len(powers) else self.peak_power

    @lazy_property
    def is_active(self) -> Mask:
        """The mask of the frames that are loud relative to this channel's level and noise."""
        return self.total_power > max(MIN_RELATIVE_POWER * self.level, ACTIVITY_RATIO * self.noise.sum())

    @property
    def onsets(self) -> Floats:
        return self.get_deltas(1)

    def get_deltas(self, stride: int) -> Floats:
        """Return the (frames / stride, bands) deltas of the log power, normalized to a mean square of 1."""
        if stride not in self._deltas:
            self._deltas[stride] = self._compute_deltas(stride)
        return self._deltas[stride]

    def _compute_deltas(self, stride: int) -> Floats:
        levels = np.log(self.power + 2 * self.noise)[: len(self.power) // stride * stride]
        levels = levels.reshape(-1, stride, BAND_COUNT).mean(axis=1)
        deltas = np.zeros_like(levels)
        deltas[1:-1] = (levels[2:] - levels[:-2]).clip(-2, 2)
        return deltas / (np.sqrt((deltas**2).sum(axis=0) / max(len(deltas), 1)) + SILENCE_POWER)

    def alternates_with(self, other: "Envelope") -> bool:
        """Return whether the two are active together far less often than by chance, as the sides of a call are."""
        frame_count = min(len(self.is_active), len(other.is_active))
        first = self.is_active[:frame_count]
        second = other.is_active[:frame_count]
        overlap = int((first & second).sum())
        return self.has_activity and other.has_activity and overlap * frame_count < 0.6 * first.sum() * second.sum()


def compute_band_powers(channel: Audio, start: int, stop: int, bank: Floats) -> Floats:
    """Return (frames, bands) powers from frame `start` to `stop`; 0 outside the audio.

    The number of bins in `bank` determines the window length.
    """
    powers = np.zeros((stop - start, bank.shape[1]), np.float32)
    first = max(start - MARGIN_FRAMES, 0)
    stop_sample = min((stop + MARGIN_FRAMES) * FRAME_SAMPLES, channel.samples)
    padded = concatenate_excerpts(channel, [(first * FRAME_SAMPLES, stop_sample)])
    frames = np.arange(first, min(stop, -(-channel.frames // SUBSAMPLING)))
    taper = window("hanning", 2 * len(bank) - 2)
    for rows, power, _ in band_spectra(padded, frames >= start, taper, bank, 0.9, step=SUBSAMPLING):
        powers[frames[rows] - start] = power
    return powers


def are_envelopes_synchronous(first: Audio, second: Audio) -> bool:
    """Return whether, in both halves of the audio, the envelopes' correlation peaks clearly within one frame of 0."""
    last_start = first.frames // SUBSAMPLING - EXCERPT_FRAMES
    if last_start < EXCERPT_COUNT:
        return False
    bank = filterbank(WINDOW_SAMPLES, BAND_COUNT, LOW_HZ, HIGH_HZ)
    starts = np.linspace(0, last_start, EXCERPT_COUNT, dtype=int).tolist()
    powers = [
        [compute_band_powers(audio, start, start + EXCERPT_FRAMES, bank) + SILENCE_POWER for start in starts]
        for audio in (first, second)
    ]
    levels = np.log(powers)
    deltas = (levels[:, :, 2:] - levels[:, :, :-2]).clip(-2, 2)
    for x, y in np.split(deltas, 2, axis=1):
        products = np.array([(x * np.roll(y, shift, axis=1)).sum() for shift in range(-3, 4)])
        threshold = MIN_DELTA_CORRELATION * np.linalg.norm(x) * np.linalg.norm(y)
        if abs(products.argmax() - 3) > 1 or products.max() <= threshold:
            return False
    return True


def cross_correlate(short: Floats, long: Floats) -> NDArray[np.float32]:
    """Return the cross-correlation of two (frames, bands) arrays, for each position of `short` wholly in `long`."""
    size = fft.next_fast_len(len(long), real=True)
    cross = (fft.rfft(long, size, axis=0) * fft.rfft(short, size, axis=0).conj()).sum(axis=1)
    return fft.irfft(cross, size)[: len(long) - len(short) + 1]


def slice_with_padding(rows: Floats, start: int, stop: int) -> Floats:
    """Return `rows[start:stop]`, with zeros for the rows that are out of range."""
    out = np.zeros((stop - start, *rows.shape[1:]), rows.dtype)
    inside = rows[max(start, 0) : max(stop, 0)]
    out[max(-start, 0) :][: len(inside)] = inside
    return out
