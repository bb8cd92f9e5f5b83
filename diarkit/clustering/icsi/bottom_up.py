"""ICSI's agglomerative clustering (sections 2.3 and 2.4)."""

import logging
import math
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from diarkit.clustering.icsi.clusters import Clusters, resegment_frames, retrain_models
from diarkit.clustering.icsi.purification import purify_clusters
from diarkit.config import BottomUpSettings, Bounds
from diarkit.models.gmm import Frames, Gmm, fit_gmm
from diarkit.models.merge import FittedGmm, compute_merge_score, refit_gmm
from diarkit.parallel.progress import report_progress
from diarkit.timeline import Floats, to_frames, to_seconds

log = logging.getLogger(__name__)

INITIAL_PASS_COUNT = 5  # of decoding and retraining, before the first merge
INITIAL_ITERATION_COUNT = 5  # of EM
CLUSTERS_PER_ROOT_MINUTE = 8  # 23 for the eight minutes of speech in ten
MAX_INITIAL_CLUSTERS = 32
MAX_SHORTLIST_COUNT = 4  # that are scored before the clustering stops


class Merge(NamedTuple):
    score: float
    target: int
    source: int
    gmm: Gmm


def cluster_bottom_up(frames: Frames, bounds: Bounds, settings: BottomUpSettings) -> Clusters:
    """Run steps 4 and 5 of section 2.4."""
    min_frames = max(1, min(to_frames(settings.min_duration), len(frames) // (2 * bounds.least)))
    cluster_count = choose_initial_count(len(frames), min_frames, bounds, settings)
    step = min(settings.frame_step, min_frames)
    subsampled_frames = np.ascontiguousarray(frames[::step])
    clusters = initialize_clusters(subsampled_frames, cluster_count, settings.gaussians)
    clusters = agglomerate_clusters(clusters, subsampled_frames, min_frames // step, bounds, settings)
    return Clusters(clusters.models, np.repeat(clusters.labels, step)[: len(frames)])


def agglomerate_clusters(
    clusters: Clusters, frames: Frames, min_frames: int, bounds: Bounds, settings: BottomUpSettings
) -> Clusters:
    """Run step 5, with turns of at least `min_frames`."""
    initial_count = len(clusters)
    for _ in range(INITIAL_PASS_COUNT - 1):
        clusters = retrain_models(resegment_frames(clusters, frames, min_frames, min_clusters=bounds.least)[0], frames)
    merge_count = 0
    while True:
        clusters, scores = resegment_frames(clusters, frames, min_frames, min_clusters=bounds.least)  # (a)
        clusters = retrain_models(clusters, frames)  # (b)
        if len(clusters) <= bounds.least:
            return clusters
        merge = find_best_merge(clusters, frames, scores, settings)  # (c)
        log.info("%d clusters; best merge score %.0f", len(clusters), merge.score)
        if merge.score <= 0 and len(clusters) <= bounds.most:  # (d)
            return clusters
        clusters = clusters.merge_pair(merge.target, merge.source, merge.gmm)  # (e)
        merge_count += 1
        report_progress("clustering", merge_count / initial_count)
        if settings.purify and merge_count < initial_count:  # (f)
            clusters = purify_clusters(clusters, frames, settings)


def choose_initial_count(frame_count: int, min_frames: int, bounds: Bounds, settings: BottomUpSettings) -> int:
    """Return K. The paper's 10 suits ten minutes; the default here grows with the square root of the speech."""
    speech_minutes = to_seconds(frame_count) / 60
    default_count = min(round(CLUSTERS_PER_ROOT_MINUTE * math.sqrt(speech_minutes)), MAX_INITIAL_CLUSTERS)
    count = max(settings.initial_clusters or max(default_count, 3 * bounds.least // 2), bounds.least)
    return max(1, min(count, frame_count // min_frames))


def initialize_clusters(frames: Frames, cluster_count: int, gaussian_count: int) -> Clusters:
    """Split `frames` into `cluster_count` segments of equal length, and train a model on each."""
    labels = np.arange(len(frames)) * cluster_count // len(frames)
    models = [
        fit_gmm(frames[labels == index], gaussian_count, INITIAL_ITERATION_COUNT) for index in range(cluster_count)
    ]
    return Clusters(models, labels)


def find_best_merge(clusters: Clusters, frames: Frames, scores: Floats, settings: BottomUpSettings) -> Merge:
    """Return the pair with the highest merge score. Pairs beyond a shortlist are scored only while none is positive.

    `scores` are the (frames, clusters) log-likelihoods of the last decoding.
    """
    gaussian_count = sum(len(gmm) for gmm in clusters.models)
    step = max(1, len(frames) // (settings.merge_frames * gaussian_count)) if settings.merge_frames else 1

    @cache
    def refit_parent(cluster: int) -> FittedGmm:
        return refit_gmm(clusters.models[cluster], frames[clusters.get_frame_indices(cluster)[::step]])

    merges: list[Merge] = []
    for first, second in rank_pairs(clusters, scores):
        score, gmm = compute_merge_score(refit_parent(first), refit_parent(second))
        merges.append(Merge(score * step, first, second, gmm))
        shortlist_count = 1 if max(merge.score for merge in merges) > 0 else MAX_SHORTLIST_COUNT
        if settings.shortlist and len(merges) >= settings.shortlist * shortlist_count:
            break
    return max(merges, key=lambda merge: merge.score)


def rank_pairs(clusters: Clusters, scores: Floats) -> list[tuple[int, int]]:
    """Return all pairs, in ascending order of the log-likelihood that their frames lose under each other's model."""
    mean_scores = np.array([scores[clusters.get_frame_indices(index)].mean(axis=0) for index in range(len(clusters))])
    losses = mean_scores.diagonal()[:, None] - mean_scores
    return sorted(combinations(range(len(clusters)), 2), key=lambda pair: losses[pair] + losses[pair[::-1]])
