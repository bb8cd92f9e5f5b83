"""Fitting the constants of the clustering: the pair score by logistic regression, and the rest by a search."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special

from diarkit.clustering.clusterer import VbxClusterer, merge_labels
from diarkit.clustering.initialization import find_initial_clusters
from diarkit.clustering.pair_score import compute_cosines, compute_pair_features
from diarkit.clustering.segments import Segments, sum_by_label
from diarkit.clustering.statistics import ClusterStatistics, EmbeddedSegments
from diarkit.clustering.vbx import VbxConfig
from diarkit.config import Bounds
from diarkit.core.lazy import lazy_property
from diarkit.timeline import Floats, Labels
from diarkit.training.labelled_features import LabelledFeatures

log = logging.getLogger(__name__)

EXTRA_SPEAKER_COST = 0.01  # of each cluster beyond the speakers' number, as a share of the speech


@dataclass(frozen=True)
class LabelledSegments:
    embedded: EmbeddedSegments
    overlaps: Floats  # (segments, speakers): the frames of each speaker of the reference
    weight: float
    _pure_labels: dict[VbxConfig, Labels] = field(default_factory=dict, init=False)

    @classmethod
    def from_features(cls, meeting: LabelledFeatures, embedded: EmbeddedSegments) -> "LabelledSegments":
        return cls(embedded, embedded.segments.sum_frames(meeting.reference[:, 0]), meeting.weight)

    @lazy_property
    def initial_labels(self) -> Labels:
        return find_initial_clusters(self.embedded)

    def find_pure_clusters(self, clusterer: VbxClusterer) -> Labels:
        """Return the clusters of VBx. They are cached, since most steps of a search change only the pair score."""
        config = VbxConfig.from_constants(clusterer.constants)
        if config not in self._pure_labels:
            self._pure_labels[config] = clusterer.purify_clusters(self.embedded, self.initial_labels)
        return self._pure_labels[config]

    def select_frames(self, frames: slice) -> "LabelledSegments":
        """Return the excerpt that has the segments which lie wholly within the 40 ms `frames`."""
        frame_segments = self.embedded.segments.frame_segments
        outside = np.r_[-1, frame_segments[: frames.start], frame_segments[frames.stop :]]
        rows = np.setdiff1d(frame_segments[frames], outside)
        indices = np.full(len(self.embedded) + 1, -1)
        indices[rows] = np.arange(len(rows))
        segments = Segments(indices[frame_segments[frames]])
        embedded = EmbeddedSegments(segments, self.embedded.voice[rows], self.embedded.spatial[rows])
        return LabelledSegments(embedded, self.overlaps[rows], self.weight)


def collect_pairs(meeting: LabelledSegments, clusterer: VbxClusterer) -> tuple[list[str], Floats]:
    """From the clusters of VBx, merge the most similar pair that really is one speaker until none is left.

    Return the names of the features, and a row for each pair on the way: its features, its label and its weight.
    """
    labels = meeting.find_pure_clusters(clusterer)
    steps = []
    while True:
        clusters = ClusterStatistics.from_labels(meeting.embedded, labels)
        features = compute_pair_features(clusters)
        speakers = sum_by_label(meeting.overlaps, labels, len(clusters)).argmax(axis=1)
        pairs = first, second = np.triu_indices(len(clusters), 1)
        is_same = speakers[first] == speakers[second]
        weights = np.sqrt(np.minimum(clusters.seconds[first], clusters.seconds[second])) / len(clusters) ** 1.5
        steps.append(np.column_stack([*(values[pairs] for values in features.values()), is_same, weights]))
        if not is_same.any():
            break
        best = np.where(is_same, compute_cosines(clusters.voice)[pairs], -np.inf).argmax()
        labels = merge_labels(labels, first[best], second[best])
    rows = np.vstack(steps)
    rows[:, -1] *= meeting.weight / (rows[:, -1].sum() + 1e-9)
    return list(features), rows


def fit_pair_score(
    meetings: Sequence[LabelledSegments], initial: Mapping[str, float], prior_weight: float
) -> dict[str, float]:
    """Return `initial` with the pair score's weights refitted."""
    name_lists, row_lists = zip(*(collect_pairs(meeting, VbxClusterer(initial)) for meeting in meetings), strict=True)
    rows = np.vstack(row_lists)
    start = np.array([initial[name] for name in name_lists[0]])
    weights = fit_logistic_regression(rows[:, :-2], rows[:, -2], rows[:, -1], start, prior_weight)
    return {**initial, **dict(zip(name_lists[0], weights.round(3).tolist(), strict=True))}


def fit_logistic_regression(
    inputs: Floats, targets: Floats, sample_weights: Floats, start: Floats, prior_weight: float
) -> Floats:
    """Minimize the weighted cross-entropy plus `prior_weight` / 2 times the squared distance from `start`."""

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        logits = inputs @ weights
        loss = sample_weights @ (np.logaddexp(0, logits) - targets * logits)
        gradient = inputs.T @ (sample_weights * (special.expit(logits) - targets))
        return loss + prior_weight / 2 * np.square(weights - start).sum(), gradient + prior_weight * (weights - start)

    return optimize.minimize(compute_loss, start, jac=True, method="BFGS").x


def compute_clustering_cost(meetings: Sequence[LabelledSegments], constants: Mapping[str, float]) -> float:
    """Return the weighted mean share of the segments' speech that gets a wrong speaker, with EXTRA_SPEAKER_COST."""
    clusterer = VbxClusterer(constants)
    costs = []
    for meeting in meetings:
        labels = clusterer.merge_clusters(meeting.embedded, meeting.find_pure_clusters(clusterer), Bounds())
        overlaps = sum_by_label(meeting.overlaps, labels, labels.max() + 1)
        correct = overlaps[optimize.linear_sum_assignment(overlaps, maximize=True)].sum()
        extra_count = max(len(overlaps) - overlaps.any(axis=0).sum(), 0)
        costs.append(1 - correct / (meeting.overlaps.max(axis=1).sum() + 1e-9) + EXTRA_SPEAKER_COST * extra_count)
    return float(np.average(costs, weights=[meeting.weight for meeting in meetings]))


def search_constants(
    compute_cost: Callable[[dict[str, float]], float],
    initial: Mapping[str, float],
    factors: Mapping[str, float],
    offsets: Mapping[str, float],
) -> dict[str, float]:
    """Search one constant at a time, in steps of its factor or its offset, while the cost falls."""
    best = dict(initial)
    best_cost = compute_cost(best)
    for name in [*factors, *offsets]:
        for direction in 1, -1:
            start = best[name]
            while True:
                value = best[name] * factors.get(name, 1) ** direction + direction * offsets.get(name, 0)
                candidate = best | {name: float(f"{value:.4g}")}
                cost = compute_cost(candidate)
                if cost >= best_cost - 1e-4:
                    break
                best = candidate
                best_cost = cost
            if best[name] != start:
                break
        log.info("%s = %g: cost %.4f", name, best[name], best_cost)
    return best
