"""The vectors of segments, and the sufficient statistics of clusters of them."""

from dataclasses import dataclass

import numpy as np

from diarkit.clustering.segments import Segments, sum_by_label
from diarkit.features.frame_features import FrameFeatures
from diarkit.features.transforms import l2_normalize
from diarkit.timeline import Floats, Labels

MAX_CONTIGUOUS_GAP_SECONDS = 0.2


@dataclass(frozen=True)
class EmbeddedSegments:
    """What is clustered. Each array has a row for each segment."""

    segments: Segments
    voice: Floats  # speaker embeddings of unit length
    spatial: Floats  # of unit length; no columns for one microphone

    @classmethod
    def from_features(cls, segments: Segments, embeddings: Floats, features: FrameFeatures) -> "EmbeddedSegments":
        """Combine the (segments, dims) speaker `embeddings` with the segments' spatial features."""
        return cls(segments, l2_normalize(embeddings), l2_normalize(segments.sum_frames(features.spatial)))

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def has_spatial(self) -> bool:
        return self.spatial.shape[1] > 0


@dataclass(frozen=True)
class ClusterStatistics:
    seconds: Floats  # (clusters,)
    voice: Floats  # (clusters, dims): this and the next are means, weighted by duration
    spatial: Floats
    transition_counts: Floats  # (clusters, clusters): how often one follows the other without a pause
    succession_counts: Floats  # the same, whatever the pause
    voice_variance: float  # of one second around its cluster's mean, summed over the dimensions

    @classmethod
    def from_labels(cls, embedded: EmbeddedSegments, labels: Labels) -> "ClusterStatistics":
        durations = embedded.segments.durations
        seconds = np.bincount(labels, durations).astype(np.float64)
        voice = average_by_label(embedded.voice, durations, labels)
        spatial = average_by_label(embedded.spatial, durations, labels)
        is_contiguous = embedded.segments.gaps[1:] <= MAX_CONTIGUOUS_GAP_SECONDS
        transitions = count_pairs(labels[:-1][is_contiguous], labels[1:][is_contiguous], len(seconds))
        successions = count_pairs(labels[:-1], labels[1:], len(seconds))
        variance = estimate_variance(embedded.voice, durations, labels)
        return cls(seconds, voice, spatial, transitions, successions, variance)

    def __len__(self) -> int:
        return len(self.seconds)


def count_pairs(first: Labels, second: Labels, label_count: int) -> Floats:
    """Return the symmetric (labels, labels) counts of the pairs of `first` and `second`, with a diagonal of 0."""
    counts = np.zeros((label_count, label_count))
    np.add.at(counts, (first, second), first != second)
    return counts + counts.T


def average_by_label(vectors: Floats, weights: Floats, labels: Labels) -> Floats:
    totals = np.bincount(labels, weights)
    return sum_by_label(vectors * weights[:, None], labels, len(totals)) / totals[:, None]


def estimate_variance(vectors: Floats, seconds: Floats, labels: Labels) -> float:
    """Return the variance of one second within a cluster, summed over the dimensions.

    The total variance is its prior, with the weight of one segment, for clusters that have only one.
    """
    residuals = vectors - average_by_label(vectors, seconds, labels)[labels]
    total_variance = np.square(vectors - vectors.mean(axis=0)).sum() / max(len(vectors) - 1, 1)
    return float((seconds @ np.square(residuals).sum(axis=1) + total_variance) / (len(labels) - labels.max()) + 1e-9)
