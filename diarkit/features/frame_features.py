"""The features from which speakers are clustered and resegmented, on one grid of 40 ms frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from diarkit.features.frame_embeddings import STRIDE
from diarkit.timeline import Floats, Mask


@dataclass(frozen=True)
class FrameFeatures:
    speech: Mask  # (frames,)
    counts: Floats  # (frames, 2, 3): for each 20 ms, the posteriors of no, one and several speakers
    loudness: Floats  # (frames, bands): the log power above the noise, in a few wide bands
    embeddings: Floats  # (frames, dims), from the built-in network
    cepstra: Floats  # (frames, dims); only the rows of speech count
    spatial: Floats  # (frames, dims), with no columns for one microphone

    def __len__(self) -> int:
        return len(self.speech)

    def __getitem__(self, frames: Any) -> "FrameFeatures":
        return FrameFeatures(*(array[frames] for array in vars(self).values()))

    @property
    def has_spatial(self) -> bool:
        return self.spatial.shape[1] > 0


def find_single_speaker_frames(speech: Mask, counts: Floats) -> Mask:
    """Return the frames in which probably one person speaks; all `speech` if those are a small part of it."""
    is_single = speech & (counts[:, :, 1].mean(axis=1) > 0.5)
    return is_single if is_single.sum() >= 0.2 * speech.sum() else speech


def pair_frames(rows: np.ndarray) -> np.ndarray:
    """Reshape (20 ms frames, ...) to (40 ms frames, 2, ...). An odd last frame is repeated."""
    if len(rows) % STRIDE:
        rows = np.concatenate([rows, rows[-1:]])
    return rows.reshape(len(rows) // STRIDE, STRIDE, *rows.shape[1:])
