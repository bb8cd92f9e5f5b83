"""The local speakers of the segmentation model's windows: as groups of frames, and mapped to the meeting's speakers."""

from collections.abc import Sequence

import numpy as np

from diarkit.features.frame_features import pair_frames
from diarkit.sad.segmentation import LOCAL_SPEAKER_COUNT, WINDOW_FRAMES
from diarkit.sad.segmenter import Window
from diarkit.timeline import Floats, Labels, Mask


def group_by_local_speaker(windows: Sequence[Window], is_single: Mask) -> Labels:
    """Give the 40 ms frames `is_single` a label for each local speaker of the first layer of `windows`; others -1."""
    groups = np.full(len(is_single), -1)
    for frames, posteriors in windows:
        if frames.start % WINDOW_FRAMES == 0:
            local_speakers = pair_frames(posteriors).sum(axis=1).argmax(axis=1)
            first_group = frames.start // WINDOW_FRAMES * LOCAL_SPEAKER_COUNT
            groups[frames.start // 2 :][: len(local_speakers)] = first_group + local_speakers
    return np.where(is_single, groups, -1)


def interpolate_local_speakers(windows: Sequence[Window], posteriors: Floats, weight: float) -> Floats:
    """Interpolate the (20 ms frames, speakers) `posteriors` with those of the local speakers, which get `weight`.

    A local speaker's posterior is shared among the meeting's speakers in proportion to their agreement with it.
    """
    totals = np.zeros(posteriors.shape, np.float32, order="F")
    layer_counts = np.zeros((len(posteriors), 1), np.float32)
    for frames, local_posteriors in windows:
        speakers = np.flatnonzero(posteriors[frames].any(axis=0))
        if len(speakers):
            mapping = map_local_speakers(local_posteriors, posteriors[frames, speakers])
            totals[frames, speakers] += (local_posteriors @ mapping).clip(max=1)
            layer_counts[frames] += 1
    for column, total in zip(posteriors.T, totals.T, strict=True):
        rows = np.flatnonzero(column * layer_counts[:, 0])
        total[rows] = column[rows] + weight * (total[rows] / layer_counts[rows, 0] - column[rows])
    return totals


def map_local_speakers(local_posteriors: Floats, posteriors: Floats) -> Floats:
    """Return the (local speakers, speakers) non-negative least-squares weights, with rows that sum to 1."""
    from scipy.optimize import nnls

    weights = np.array([nnls(local_posteriors, column)[0] for column in posteriors.T]).T
    return (weights / weights.sum(axis=1, keepdims=True).clip(0.3)).astype(np.float32)
