"""Spatial features: a short vector for the source position of each 20 ms frame, with no array geometry.

The input is the GCC-PHAT curves of some microphone pairs, with their level differences. Whitening by the frame-to-frame
differences then makes compact arrays and distributed microphones comparable.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from diarkit.audio.blocks import Audio
from diarkit.multichannel.channel_stats import ChannelStats
from diarkit.multichannel.gcc_curves import CHUNK_FRAMES, GccCurveExtractor
from diarkit.parallel.progress import track_progress
from diarkit.parallel.threads import map_threads, run_in_threads
from diarkit.timeline import Floats, Mask, Span, find_spans, split_range, subsample

SPATIAL_DIMS = 48
MAX_CHANNELS = 12
BLOCK_FRAMES = 4 * CHUNK_FRAMES
MAX_LAG_CHUNKS = 120  # for selecting the lags
MAX_FIT_BLOCKS = 160  # for fitting the projection
POOL_FRAMES = 16  # 20 ms frames over which a talker is assumed not to move
SHRINKAGE = 0.05


@dataclass(frozen=True)
class SpatialProjection:
    """The spatial transform fitted to one recording, for further audio from the same microphones."""

    curves: GccCurveExtractor
    projection: Floats
    has_separate_speakers: bool  # whether each channel has its own speaker

    def extract_features(self, mics: Audio, speech: Mask) -> Floats:
        """Return the (20 ms frames, dims) features of a few seconds of audio, given its 20 ms `speech` mask."""
        features = self.curves.with_audio(mics).extract_features((0, len(speech))) @ self.projection
        return features * (speech | (not self.has_separate_speakers))[:, None]


def compute_spatial_features(mics: Audio, region: Mask, speech: Mask, stats: ChannelStats | None) -> Floats:
    return fit_spatial_projection(mics, region, speech, stats)[1]


def fit_spatial_projection(
    mics: Audio, region: Mask, speech: Mask, stats: ChannelStats | None
) -> tuple[SpatialProjection | None, Floats]:
    """Return the fitted transform and the (20 ms frames, dims) stream; None and 0 dims without two distinct channels.

    Args:
        mics: (channels, samples), on one clock.
        region: the 10 ms frames to compute; the other rows are 0.
        speech: the 10 ms frames on which the lags are chosen and the projection is fitted.
        stats: the channel statistics of `mics`, or None if it has one channel.
    """

    frame_mask = subsample(region)
    speech_mask = subsample(speech)
    channels = stats.get_spatial_channels() if stats and speech_mask.sum() >= CHUNK_FRAMES else []
    if len(channels) < 2:
        return None, np.zeros((len(frame_mask), 0), np.float32)

    def list_blocks(size: int, required: Mask) -> list[Span]:
        blocks = (block for span in find_spans(frame_mask) for block in split_range(*span, size))
        return [block for block in blocks if required[slice(*block)].any()]

    channels = channels[:: -(-len(channels) // MAX_CHANNELS)]
    curves = GccCurveExtractor(mics, channels, _sample_evenly(list_blocks(CHUNK_FRAMES, speech_mask), MAX_LAG_CHUNKS))
    fit_blocks = _sample_evenly(list_blocks(BLOCK_FRAMES, speech_mask), MAX_FIT_BLOCKS)
    fit_features = dict(zip(fit_blocks, map_threads(curves.extract_features, fit_blocks), strict=True))
    projection = _fit_projection([rows[speech_mask[slice(*block)]] for block, rows in fit_features.items()])
    stream = np.zeros((len(frame_mask), projection.shape[1]), np.float32)

    def project_block(block: Span) -> None:
        features = fit_features.pop(block) if block in fit_features else curves.extract_features(block)
        stream[slice(*block)] = features @ projection

    run_in_threads(project_block, track_progress("spatial", list_blocks(BLOCK_FRAMES, frame_mask)))
    has_separate_speakers = bool(stats and stats.speech_levels is not None)
    if has_separate_speakers:  # in every pause, a channel's noise would point to its speaker
        stream[~speech_mask] = 0
    return SpatialProjection(curves, projection, has_separate_speakers), stream


def _sample_evenly(blocks: list[Span], max_count: int) -> list[Span]:
    return [blocks[index] for index in np.linspace(0, len(blocks) - 1, min(max_count, len(blocks)), dtype=int)]


def _fit_projection(blocks: list[Floats]) -> Floats:
    """Return the directions in which the blocks vary most, in units of the frame-to-frame variation.

    This is LDA with short segments as classes: the leading solutions of B v = lambda W v, where B is the scatter of the
    sums of `POOL_FRAMES` frames, and W the covariance of the first differences, shrunk towards the identity.
    """
    deltas = np.concatenate([np.diff(block, axis=0) for block in blocks])
    within = (deltas.T @ deltas).astype(np.float64) / max(2 * len(deltas), 1)
    within += (SHRINKAGE * within.trace() / len(within) + 1e-12) * np.eye(len(within))
    sums = np.array([block[a:b].sum(axis=0) for block in blocks for a, b in split_range(0, len(block), POOL_FRAMES)])
    eigenvalue_range = (max(len(within) - SPATIAL_DIMS, 0), len(within) - 1)
    _, directions = linalg.eigh((sums.T @ sums).astype(np.float64), within, subset_by_index=eigenvalue_range)
    return np.ascontiguousarray(directions[:, ::-1], np.float32)
