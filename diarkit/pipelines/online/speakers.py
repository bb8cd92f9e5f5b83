"""The speakers so far: the clusters of the buffer, with labels that never change."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from diarkit.clustering.clusterer import VbxClusterer
from diarkit.clustering.statistics import ClusterStatistics
from diarkit.config import Bounds
from diarkit.features.frame_features import FrameFeatures
from diarkit.pipelines.back_end import embed_with_builtin
from diarkit.pipelines.online.buffer import StreamFrames
from diarkit.resegmentation.speaker_models import SpeakerModels
from diarkit.timeline import Labels

FIRST_FRAME_COUNT = 75  # of each label, which get FIRST_FRAME_WEIGHT more
FIRST_FRAME_WEIGHT = 4
# These only trigger a clustering before it is due.
MIN_NEW_SPEAKER_SECONDS = 0.4
NEW_SPEAKER_COSINE = 0.7  # relative to that of a cluster's own segments
MIN_SHARED_FRACTION = 0.3  # of the smaller; a cluster and a label that have less in common are two people


@dataclass(frozen=True)
class OnlineSpeakers:
    clusters: ClusterStatistics
    models: SpeakerModels
    labels: Labels  # of each cluster
    frame_clusters: Labels  # of each frame that was clustered, or -1

    @classmethod
    def from_frames(
        cls, frames: StreamFrames, clusterer: VbxClusterer, bounds: Bounds, label_count: int
    ) -> "OnlineSpeakers":
        """Cluster `frames`. The labels below `label_count` have been given out."""
        embedded = embed_with_builtin(frames.clustering_features)
        segment_clusters = clusterer.cluster_segments(embedded, bounds)
        frame_clusters = embedded.segments.label_frames(segment_clusters)
        return cls(
            ClusterStatistics.from_labels(embedded, segment_clusters),
            SpeakerModels(frames.features, frame_clusters),
            assign_labels(frame_clusters, frames, label_count, bounds),
            frame_clusters,
        )

    @property
    def frame_labels(self) -> Labels:
        return np.append(self.labels, -1)[self.frame_clusters]

    def has_new_speaker(self, features: FrameFeatures) -> bool:
        """Return whether some segment of `features` is unlike all clusters, in its voice or in its direction."""
        embedded = embed_with_builtin(features)
        is_long = embedded.segments.durations >= MIN_NEW_SPEAKER_SECONDS
        streams = [(embedded.voice, self.clusters.voice), (embedded.spatial, self.clusters.spatial)]
        for vectors, means in streams[: 1 + embedded.has_spatial]:
            norms = np.linalg.norm(means, axis=1)  # the mean cosine of a cluster's segments with its direction
            relative_cosines = vectors[is_long] @ means.T / (norms**2 + 1e-9)
            if (relative_cosines.max(axis=1) < NEW_SPEAKER_COSINE).any():
                return True
        return False


def assign_labels(frame_clusters: Labels, frames: StreamFrames, label_count: int, bounds: Bounds) -> Labels:
    """Give each cluster the label with which it shares most, by the emitted labels and by the last clustering.

    The emitted labels always count, so a speaker whom one clustering merges with another gets their label back. A
    label's first seconds count most, so when it proves to be two people, it stays with the one who had it first.
    """
    membership = (frame_clusters == np.arange(frame_clusters.max() + 1)[:, None]).astype(np.float32)
    known_labels = np.setdiff1d(np.union1d(frames.emitted_labels, frames.cluster_labels), [-1])
    is_emitted = frames.emitted_labels[:, None] == known_labels
    weights = is_emitted * (1 + FIRST_FRAME_WEIGHT * (is_emitted.cumsum(axis=0) <= FIRST_FRAME_COUNT))
    weights += frames.cluster_labels[:, None] == known_labels
    overlaps = membership @ weights.astype(np.float32)
    labels = np.full(len(membership), -1)
    for cluster, column in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
        if overlaps[cluster, column] > MIN_SHARED_FRACTION * min(membership[cluster].sum(), weights[:, column].sum()):
            labels[cluster] = known_labels[column]
    for cluster in np.flatnonzero(labels < 0):
        nearest_label = np.append(known_labels, 0)[np.append(overlaps[cluster], 0).argmax()]
        labels[cluster] = label_count if label_count < bounds.most else nearest_label
        label_count += 1
    return labels
