"""The noise level and the loud speech level, to which fusion's networks normalize their log mel bands."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.features.bands import BAND_COUNT, compute_log_bands
from diarkit.parallel.threads import map_threads
from diarkit.timeline import FRAME_RATE, SUBSAMPLING, Floats, Labels, Mask

MINUTE_FRAMES = 60 * FRAME_RATE
NOISE_PERCENTILE = 10
LOUD_PERCENTILE = 95
WIDE_BAND_COUNT = 4
MAX_LEVEL_FRAMES = 30_000  # from which the loud level is estimated


@dataclass(frozen=True)
class Levels:
    """Log mel bands with their two reference levels, which cancel the gain and the microphone's response."""

    bands: Floats  # (frames, bands)
    noise: Floats  # (minutes, bands)
    minute_indices: Labels  # (frames,), each frame's row of `noise`
    loud: Floats  # (bands,), over the whole meeting, so that a speaker's features are consistent between minutes

    @classmethod
    def from_audio(cls, signal: Audio, frame_mask: Mask) -> "Levels":
        bands = compute_log_bands(signal, frame_mask)
        is_nonsilent = is_sounding(bands)
        groups = group_frames_by_minute(is_nonsilent, SUBSAMPLING)
        minute_indices = np.zeros(len(bands), np.intp)
        if not groups:
            return cls(
                bands, np.zeros((1, BAND_COUNT), np.float32), minute_indices, np.full(BAND_COUNT, 10, np.float32)
            )
        minute_indices[[group[0] for group in groups[1:]]] = 1
        noise = np.array(list(map_threads(lambda group: _compute_percentile(bands[group], NOISE_PERCENTILE), groups)))
        sampled_frames = np.flatnonzero(is_nonsilent)[:: int(is_nonsilent.sum()) // MAX_LEVEL_FRAMES + 1]
        return cls(bands, noise, minute_indices.cumsum(), _compute_percentile(bands[sampled_frames], LOUD_PERCENTILE))

    @classmethod
    def from_history(cls, bands: Floats, recent: Floats, earlier: Floats, step: int) -> "Levels":
        """Build the levels for the latest `bands` of a stream.

        Every `step`-th frame of `bands` is pooled with the `recent` frames for the noise level, and with the `earlier`
        frames for the loud level.
        """

        def estimate_level(history: Floats, percentile: int, default: float) -> Floats:
            rows = np.vstack([history, bands[::step]])
            rows = rows[is_sounding(rows)]
            return _compute_percentile(rows, percentile) if len(rows) else np.full(BAND_COUNT, default, np.float32)

        noise = estimate_level(recent, NOISE_PERCENTILE, 0)
        return cls(bands, noise[None], np.zeros(len(bands), np.intp), estimate_level(earlier, LOUD_PERCENTILE, 10))

    def compute_loudness(self, frames: slice) -> Floats:
        """Return the (frames, WIDE_BAND_COUNT) log power above the noise level."""
        above_noise = (self.bands[frames] - self.noise[self.minute_indices[frames]]).clip(-1, 14)
        return above_noise.reshape(len(above_noise), WIDE_BAND_COUNT, -1).mean(axis=2, dtype=np.float32)


def is_sounding(bands: Any) -> Any:
    """Return the mask of the frames that are not digital silence, for an array or a tensor."""
    return bands[..., BAND_COUNT // 4] > 0.5


def _compute_percentile(bands: Floats, percentile: int) -> Floats:
    rank = len(bands) * percentile // 100
    partitioned = np.partition(bands.T.astype(np.float32, order="C"), rank)
    return partitioned[:, rank].copy()  # a view would keep the whole array in memory


def group_frames_by_minute(frame_mask: Mask, step: int = 1) -> list[Labels]:
    """Split the indices of `frame_mask` into equal groups of about a minute, in which noise is assumed stationary.

    Each element of `frame_mask` covers `step` 10 ms frames.
    """
    indices = np.flatnonzero(frame_mask)
    return np.array_split(indices, max(1, round(len(indices) * step / MINUTE_FRAMES))) if len(indices) else []
