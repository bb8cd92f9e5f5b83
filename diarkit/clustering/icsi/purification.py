"""ICSI's purification (section 2.5): the segment that fits its cluster worst becomes a new cluster."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from diarkit.clustering.icsi.clusters import Clusters
from diarkit.config import BottomUpSettings
from diarkit.models.gmm import Frames, Gmm, compute_log_likelihoods, fit_gmm
from diarkit.models.merge import EM_ITERATION_COUNT, FittedGmm, compute_merge_score, refit_gmm
from diarkit.timeline import Span, find_label_runs

log = logging.getLogger(__name__)


class ScoredSpan(NamedTuple):
    score: float
    span: Span
    gmm: Gmm


def purify_clusters(clusters: Clusters, frames: Frames, settings: BottomUpSettings) -> Clusters:
    segments = find_label_runs(clusters.labels)
    candidates: list[ScoredSpan] = []
    for index, gmm in enumerate(clusters.models):
        cluster_segments = [span for span in segments if clusters.labels[span[0]] == index]
        candidates += _score_segments(gmm, cluster_segments, frames, settings)
    worst = min(candidates, key=lambda candidate: candidate.score, default=None)
    if worst is None or worst.score >= settings.purify_threshold:  # step 3
        return clusters
    log.info("purified: %d frames with merge score %.0f", worst.span[1] - worst.span[0], worst.score)
    labels = clusters.labels.copy()
    labels[slice(*worst.span)] = len(clusters)
    return Clusters([*clusters.models, worst.gmm], labels)


def _score_segments(gmm: Gmm, segments: list[Span], frames: Frames, settings: BottomUpSettings) -> Iterator[ScoredSpan]:
    """Yield the merge score between the segment that fits `gmm` best and each of the others (steps 1 and 2)."""
    if len(segments) < 2:
        return

    def fit_segment(span: Span) -> FittedGmm:
        segment_frames = frames[slice(*span)]
        return refit_gmm(fit_gmm(segment_frames, settings.gaussians, EM_ITERATION_COUNT), segment_frames)

    *other_spans, best_span = sorted(
        segments, key=lambda span: float(compute_log_likelihoods(gmm, frames[slice(*span)]).mean())
    )
    best_model = fit_segment(best_span)
    for span in other_spans[: settings.purify_segments or None]:
        model = fit_segment(span)
        yield ScoredSpan(compute_merge_score(best_model, model)[0], span, model.gmm)
