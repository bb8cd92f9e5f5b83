"""Segments: sets of 40 ms frames, about 2 s long, in which probably one person speaks."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from diarkit.core.lazy import lazy_property
from diarkit.timeline import Floats, Labels, Mask, split_range

FRAME_SECONDS = 0.04
SEGMENT_FRAMES = 50
MIN_SEGMENT_FRAMES = 8
BLOCK_FRAMES = 1 << 14


@dataclass(frozen=True)
class Segments:
    """`frame_segments` has the index of each frame's segment, or -1. Segments are numbered in order of their start."""

    frame_segments: Labels

    @classmethod
    def from_groups(cls, frame_groups: Labels, segment_frames: int, min_count: int = 1) -> "Segments":
        """Split each group of frames (-1 for none) into equal segments of about `segment_frames`.

        Very short groups are left out, unless there would be fewer than `min_count` segments. If there still are, the
        segments are made shorter.
        """
        frames = np.flatnonzero(frame_groups >= 0)
        frames = frames[np.argsort(frame_groups[frames], kind="stable")]
        groups = np.split(frames, np.flatnonzero(np.diff(frame_groups[frames])) + 1) if len(frames) else []
        long_groups = [group for group in groups if len(group) >= MIN_SEGMENT_FRAMES]
        groups = long_groups if len(long_groups) >= min_count else groups
        segment_frames = max(1, min(segment_frames, sum(map(len, groups)) // (2 * min_count - 1)))
        parts = [part for group in groups for part in np.array_split(group, max(1, round(len(group) / segment_frames)))]
        frame_segments = np.full(len(frame_groups), -1)
        for index, part in enumerate(sorted(parts, key=lambda part: part[0])):
            frame_segments[part] = index
        return cls(frame_segments)

    def __len__(self) -> int:
        return len(self.durations)

    @lazy_property
    def durations(self) -> Floats:
        """(segments,) in seconds."""
        return np.bincount(self.frame_segments + 1)[1:] * FRAME_SECONDS

    @lazy_property
    def gaps(self) -> Floats:
        """(segments,): the seconds from the end of the previous segment; infinite for the first."""
        frames = np.flatnonzero(self.frame_segments >= 0)
        starts = frames[np.unique(self.frame_segments[frames], return_index=True)[1]]
        stops = frames[::-1][np.unique(self.frame_segments[frames[::-1]], return_index=True)[1]] + 1
        return np.append(np.inf, np.abs(starts[1:] - stops[:-1]) * FRAME_SECONDS)

    def list_frames(self) -> list[Labels]:
        """Return the frame indices of each segment."""
        order = np.argsort(self.frame_segments, kind="stable")
        return np.split(order, np.bincount(self.frame_segments + 1).cumsum()[:-1])[1:]

    def sum_frames(self, features: Floats | Mask) -> Floats:
        """Return the (segments, dims) sums of the (frames, dims) `features`."""
        return sum_by_label(features, self.frame_segments, len(self))

    def label_frames(self, segment_labels: Labels) -> Labels:
        """Return the label of each frame's segment, or -1."""
        return np.append(segment_labels, -1)[self.frame_segments]


def sum_by_label(rows: Floats | Mask, labels: Labels, label_count: int) -> Floats:
    """Return the (labels, dims) sums of `rows` in float32, without those that are labelled -1."""
    sums = np.zeros((label_count, rows.shape[1]), np.float32)
    for start, stop in split_range(0, len(rows), BLOCK_FRAMES):
        indices = np.flatnonzero(labels[start:stop] >= 0)
        entries = np.ones(len(indices), np.float32), (labels[start + indices], indices)
        sums += sparse.csr_array(entries, (label_count, stop - start)) @ rows[start:stop].astype(np.float32)
    return sums


def label_runs(mask: Mask) -> Labels:
    """Number the runs of true frames; the other frames get -1."""
    return np.where(mask, np.cumsum(np.diff(mask, prepend=False) & mask) - 1, -1)
