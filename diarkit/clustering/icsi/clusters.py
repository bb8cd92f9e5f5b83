"""A model for each cluster and a cluster for each frame, and the two steps that improve them in turn."""

from dataclasses import dataclass

import numpy as np

from diarkit.models.gmm import Frames, Gmm, compute_log_likelihoods, run_em
from diarkit.models.viterbi import decode_viterbi
from diarkit.timeline import Floats, Labels

RETRAIN_ITERATION_COUNT = 3


@dataclass(frozen=True)
class Clusters:
    models: list[Gmm]
    labels: Labels

    def __len__(self) -> int:
        return len(self.models)

    def get_frame_indices(self, cluster: int) -> Labels:
        return np.flatnonzero(self.labels == cluster)

    def merge_pair(self, target: int, source: int, gmm: Gmm) -> "Clusters":
        """Return a copy in which the cluster `target` has the frames of `source` too, and the model `gmm`."""
        models = [gmm if index == target else model for index, model in enumerate(self.models) if index != source]
        labels = np.where(self.labels == source, target, self.labels)
        return Clusters(models, labels - (labels > source))


def resegment_frames(
    clusters: Clusters, frames: Frames, min_frames: int, switch_cost: float | Floats = 0.0, min_clusters: int = 1
) -> tuple[Clusters, Floats]:
    """Return the clusters after Viterbi decoding, and their (frames, clusters) log-likelihoods.

    A cluster that gets no frame is dropped. If that would leave fewer than `min_clusters`, the labels are unchanged.
    """
    scores = np.stack([compute_log_likelihoods(gmm, frames) for gmm in clusters.models], axis=1)
    labels = decode_viterbi(scores, min_frames, switch_cost)
    has_frames = np.bincount(labels, minlength=len(clusters)) > 0
    if has_frames.sum() < min(min_clusters, len(clusters)):
        return clusters, scores
    models = [clusters.models[index] for index in np.flatnonzero(has_frames)]
    return Clusters(models, (np.cumsum(has_frames) - 1)[labels]), scores if has_frames.all() else scores[:, has_frames]


def retrain_models(clusters: Clusters, frames: Frames) -> Clusters:
    models = [
        run_em(gmm, frames[clusters.get_frame_indices(index)], RETRAIN_ITERATION_COUNT)
        for index, gmm in enumerate(clusters.models)
    ]
    return Clusters(models, clusters.labels)
