"""The `Clusterer` interface, the clusterer for real use, and an oracle for error analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from diarkit.clustering.initialization import find_initial_clusters
from diarkit.clustering.pair_score import compute_log_odds
from diarkit.clustering.statistics import ClusterStatistics, EmbeddedSegments
from diarkit.clustering.vbx import VbxConfig, refine_with_vbx
from diarkit.config import Bounds
from diarkit.parallel.progress import raise_if_cancelled
from diarkit.timeline import Labels, Mask, encode_labels


class Clusterer(Protocol):
    def cluster_segments(self, embedded: EmbeddedSegments, bounds: Bounds) -> Labels:
        """Return the speaker of each segment, numbered from 0, within the `bounds` on the number of speakers."""


@dataclass(frozen=True)
class VbxClusterer:
    """Over-clusters, purifies the clusters with VBx, and merges pairs while their log odds exceed `threshold`."""

    constants: Mapping[str, float]
    threshold: float = 0.0

    def cluster_segments(self, embedded: EmbeddedSegments, bounds: Bounds) -> Labels:
        labels = self.purify_clusters(embedded, find_initial_clusters(embedded, bounds.least), bounds.least)
        return self.merge_clusters(embedded, labels, bounds)

    def merge_clusters(self, embedded: EmbeddedSegments, labels: Labels, bounds: Bounds) -> Labels:
        while labels.max() + 1 > bounds.least:
            raise_if_cancelled()
            log_odds = compute_log_odds(ClusterStatistics.from_labels(embedded, labels), self.constants)
            if log_odds.max() <= self.threshold and len(log_odds) <= bounds.most:
                break
            labels = merge_labels(labels, *divmod(int(log_odds.argmax()), len(log_odds)))
        return labels

    def purify_clusters(self, embedded: EmbeddedSegments, initial_labels: Labels, min_count: int = 1) -> Labels:
        """Return the clusters of VBx; or the initial ones, if it leaves fewer than `min_count`."""
        labels = refine_with_vbx(embedded, initial_labels, VbxConfig.from_constants(self.constants))
        return labels if labels.max() + 1 >= min_count else initial_labels


def merge_labels(labels: Labels, first: int, second: int) -> Labels:
    return encode_labels(np.where(labels == second, first, labels))


@dataclass(frozen=True)
class OracleClusterer:
    """Gives each segment to the speaker who has most of it in the (40 ms frames, speakers) `reference`."""

    reference: Mask

    def cluster_segments(self, embedded: EmbeddedSegments, bounds: Bounds) -> Labels:
        overlaps = embedded.segments.sum_frames(self.reference)
        speakers = (overlaps + 1e-3 * self.reference.mean(axis=0)).argmax(axis=1)
        return encode_labels(speakers)
