"""Separate the speakers block by block: masks from the guided mixture model, then an MVDR beamformer for each."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import fft, ndimage

from diarkit.audio.blocks import Audio, Samples, quantize_to_int16
from diarkit.audio.views import SplicedAudio, SplicedSegment
from diarkit.multichannel.beamforming import TARGET_RMS
from diarkit.multichannel.channel_stats import ChannelStats
from diarkit.multichannel.separation.cacgmm import Moments, fit_masks
from diarkit.multichannel.separation.hermitian import Complexes, compute_outer_products
from diarkit.multichannel.separation.mvdr import compute_mvdr_weights
from diarkit.multichannel.spatial_features import MAX_CHANNELS
from diarkit.parallel.threads import map_threads
from diarkit.timeline import HOP_SAMPLES, Labels, Mask, split_range

STFT_SHIFT_SAMPLES = 1024  # frames are twice as long; frame t is centred on sample t * STFT_SHIFT_SAMPLES
TAPER = np.sin(np.pi * np.arange(2 * STFT_SHIFT_SAMPLES) / (2 * STFT_SHIFT_SAMPLES)).astype(np.float32)
BLOCK_FRAMES = 125
BAND_BINS = 64
REVERB_FRAMES = 2  # after a turn, that still hold its reverberation
FORGETTING_FRAMES = 300  # of a class's activity, after which its earlier statistics have the weight 1 / e
MASK_FLOOR = 0.3  # the minimum gain of the post-filter in overlapped speech
REFERENCE_FRAMES = 200  # of each speaker, from which their reference microphone is chosen


def separate_speakers(mics: Audio, activity: Mask, stats: ChannelStats | None) -> list[Audio]:
    """Return a signal for each speaker, at the level of their reference microphone, and silent outside their turns.

    Args:
        mics: (channels, samples), on one clock. With one usable channel, the turns are only cut out of it.
        activity: (10 ms frames, speakers).
        stats: the channel statistics of `mics`, or None if it has one channel.
    """
    channels = select_separation_channels(stats)
    gains = (TARGET_RMS / stats.rms[channels, None].clip(1e-12) if stats else np.ones((1, 1))).astype(np.float32)

    def compute_stft(start: int, stop: int) -> Complexes:
        samples = mics.read((start - 1) * STFT_SHIFT_SAMPLES, stop * STFT_SHIFT_SAMPLES)[channels] * gains
        frames = np.lib.stride_tricks.sliding_window_view(samples, 2 * STFT_SHIFT_SAMPLES, axis=1)[
            :, ::STFT_SHIFT_SAMPLES
        ]
        return fft.rfft(frames * TAPER)

    allowed = _build_class_mask(activity, -(-mics.samples // STFT_SHIFT_SAMPLES) + 1)
    references = _choose_references(compute_stft, allowed)
    bands = [
        _BandSeparator(slice(*span), len(channels), references)
        for span in split_range(0, STFT_SHIFT_SAMPLES + 1, BAND_BINS)
    ]
    block_positions: list[tuple[int, int, int]] = []  # the speaker, start and length of each spooled block

    def generate_blocks() -> Iterator[Samples]:
        overlap_tails: dict[int, Samples] = {}
        for start, stop in split_range(0, allowed.shape[1], BLOCK_FRAMES):
            speakers = np.flatnonzero(allowed[:, max(start - 1, 0) : stop].any(axis=1))[:-1]
            if not len(speakers):
                continue
            spectra = compute_stft(start, stop)
            classes = np.append(speakers, -1)
            block_allowed = allowed[classes, start:stop]
            if len(channels) > 1:
                separate_band = partial(
                    _BandSeparator.separate_block, spectra=spectra, classes=classes, allowed=block_allowed
                )
                separated = np.dstack(list(map_threads(separate_band, bands)))
            else:
                separated = spectra * block_allowed[:-1, :, None]
            for speaker, frames in zip(speakers.tolist(), fft.irfft(separated) * TAPER, strict=True):
                previous_tail = overlap_tails.get(speaker, 0 * frames[0, STFT_SHIFT_SAMPLES:])
                frames[:, :STFT_SHIFT_SAMPLES] += np.vstack([previous_tail, frames[:-1, STFT_SHIFT_SAMPLES:]])
                overlap_tails[speaker] = frames[-1, STFT_SHIFT_SAMPLES:]
                block_positions.append((speaker, (start - 1) * STFT_SHIFT_SAMPLES, len(frames) * STFT_SHIFT_SAMPLES))
                yield frames[:, :STFT_SHIFT_SAMPLES].reshape(1, -1) / gains[references[speaker]]

    spooled = quantize_to_int16(generate_blocks())
    offset = 0
    speaker_pieces: list[list[SplicedSegment]] = [[] for _ in activity.T]
    for speaker, start, length in block_positions:
        speaker_pieces[speaker].append(SplicedSegment(start, spooled, offset, offset + length))
        offset += length
    return [SplicedAudio(segments, 1, mics.samples) for segments in speaker_pieces]


def select_separation_channels(stats: ChannelStats | None) -> list[int]:
    channels = stats.get_spatial_channels() if stats else [0]
    return channels[:: -(-len(channels) // MAX_CHANNELS)]


def _build_class_mask(activity: Mask, frame_count: int) -> Mask:
    """Return the (speakers + 1, frames) mask of the classes allowed in each frame. The last row is the noise."""
    allowed = np.ones((activity.shape[1] + 1, frame_count), bool)
    for row, is_speaking in zip(allowed, activity.T, strict=False):
        dilated = ndimage.maximum_filter1d(is_speaking, 2 * STFT_SHIFT_SAMPLES // HOP_SAMPLES + 3)
        resampled = dilated.take(np.arange(frame_count) * STFT_SHIFT_SAMPLES // HOP_SAMPLES, mode="clip")
        row[:] = np.convolve(resampled, np.ones(REVERB_FRAMES + 1))[:frame_count] > 0
    return allowed


def _choose_references(compute_stft: Callable[[int, int], Complexes], allowed: Mask) -> Labels:
    """Return, for each speaker, the channel with the highest ratio of their power to the others' and the noise."""
    speaker_counts = allowed[:-1].sum(axis=0)
    powers = []
    for frame_mask in [*(allowed[:-1] & (speaker_counts == 1)), speaker_counts == 0]:
        frames = np.flatnonzero(frame_mask)[:: frame_mask.sum() // REFERENCE_FRAMES + 1].tolist()
        bins = slice(STFT_SHIFT_SAMPLES // 32, STFT_SHIFT_SAMPLES // 2)
        frame_powers = [(np.abs(compute_stft(t, t + 1)[:, 0, bins]) ** 2).sum(axis=1) for t in frames]
        powers.append(np.mean(frame_powers, axis=0) if frame_powers else 0 * compute_stft(0, 1)[:, 0, 0].real)
    power = np.array(powers, np.float64)
    return (power / (power.sum(axis=0) - power + 1e-20)).argmax(axis=1)[:-1]


class _BandSeparator:
    """The separator for a range of frequency bins, with each class's spatial statistics from earlier blocks."""

    def __init__(self, bins: slice, channel_count: int, references: Labels) -> None:
        self.bins = bins
        self.references = references
        shape = (bins.stop - bins.start, len(references) + 1)
        self.direction_moments, self.covariance_moments = (
            Moments(np.zeros((*shape, channel_count**2), np.float32), np.zeros((*shape, 1), np.float32))
            for _ in range(2)
        )

    def separate_block(self, spectra: Complexes, classes: Labels, allowed: Mask) -> Complexes:
        """Return (speakers, frames, bins) spectra from (channels, frames, all bins). `classes` ends with the noise."""
        observed = np.ascontiguousarray(spectra[..., self.bins].transpose(2, 0, 1))
        frame_counts = allowed.sum(1, keepdims=True)
        outer, power = compute_outer_products(observed)
        prior = Moments(*(part[:, classes] for part in self.direction_moments))
        masks, direction_moments = fit_masks(outer, allowed, prior)
        covariances = Moments(*(part[:, classes] for part in self.covariance_moments))
        covariances = covariances.add_moments(Moments((masks * power[:, None]) @ outer.swapaxes(1, 2), frame_counts))
        state = (*self.direction_moments, *self.covariance_moments)
        for stored, updated in zip(state, (*direction_moments, *covariances), strict=True):
            stored[:, classes] = updated * np.exp(-frame_counts / FORGETTING_FRAMES)

        separated = np.zeros((len(classes) - 1, *observed.shape[::-2]), np.complex64)
        means = covariances.means.astype("f")
        for active_classes in np.unique(allowed, axis=1).T:  # a beamformer's nulls are only for the active speakers
            frames = np.flatnonzero((active_classes == allowed.T).all(axis=1))
            for target in np.flatnonzero(active_classes[:-1]):
                interference = means[:, active_classes & (np.arange(len(classes)) != target)].sum(axis=1)
                weights = compute_mvdr_weights(means[:, target], interference, self.references[classes[target]])
                is_overlap = active_classes.sum() > 2
                gain = (masks[:, target, frames] + masks[:, -1, frames] / 2).clip(MASK_FLOOR) if is_overlap else 1
                separated[target, frames] = ((weights.conj()[:, None] @ observed[:, :, frames])[:, 0] * gain).T
        return separated
