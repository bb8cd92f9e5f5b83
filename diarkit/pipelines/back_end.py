"""Clustering and resegmentation on frame features, for the pipelines and for training."""

import numpy as np

from diarkit.clustering.clusterer import Clusterer
from diarkit.clustering.segments import SEGMENT_FRAMES, Segments, label_runs
from diarkit.clustering.statistics import EmbeddedSegments
from diarkit.config import Bounds
from diarkit.features.frame_embeddings import STRIDE
from diarkit.features.frame_features import FrameFeatures, find_single_speaker_frames, pair_frames
from diarkit.resegmentation.resegmenter import Resegmenter
from diarkit.timeline import Floats, Labels

MIN_SPEAKER_FRAMES = 15  # of 20 ms
RELABELLING_THRESHOLD = 0.7


def run_back_end(
    features: FrameFeatures, embedded: EmbeddedSegments, clusterer: Clusterer, resegmenter: Resegmenter, bounds: Bounds
) -> tuple[Labels, Floats]:
    """Return the cluster of each 40 ms frame (-1 for none), and the (20 ms frames, speakers) posteriors.

    The resegmenter runs twice. The second time, its models of the speakers are fitted to its own decisions.
    """
    labels = embedded.segments.label_frames(clusterer.cluster_segments(embedded, bounds))
    posteriors = resegmenter.compute_posteriors(features, labels)
    return labels, resegmenter.compute_posteriors(features, relabel_frames(labels, posteriors))


def relabel_frames(labels: Labels, posteriors: Floats) -> Labels:
    """Return the speaker of each 40 ms frame in which `posteriors` have one probable speaker alone, or -1.

    A speaker who has fewer than MIN_SPEAKER_FRAMES such frames keeps those of `labels`.
    """
    new_labels = np.full(len(labels), -1)
    speaker_counts = np.zeros(len(labels), np.intp)
    for speaker, column in enumerate(posteriors.T):
        means = pair_frames(column).mean(axis=1)
        new_labels[means > RELABELLING_THRESHOLD] = speaker
        speaker_counts += means > 1 - RELABELLING_THRESHOLD
    new_labels[speaker_counts > 1] = -1
    for speaker in range(posteriors.shape[1]):
        if STRIDE * np.count_nonzero(new_labels == speaker) < MIN_SPEAKER_FRAMES:
            new_labels[labels == speaker] = speaker
    return new_labels


def embed_with_builtin(features: FrameFeatures) -> EmbeddedSegments:
    """Split the single-speaker speech of `features` into segments, and embed them with the built-in network."""
    segments = Segments.from_groups(
        label_runs(find_single_speaker_frames(features.speech, features.counts)), SEGMENT_FRAMES
    )
    return EmbeddedSegments.from_features(segments, segments.sum_frames(features.embeddings), features)


def restore_speakers(posteriors: Floats, labels: Labels, min_speakers: int) -> None:
    """Where the resegmenter left fewer than `min_speakers`, give the other clusters their frames back, in place."""
    while True:
        frame_counts = np.bincount(
            posteriors.argmax(axis=1)[posteriors.max(axis=1) > 0.5], minlength=posteriors.shape[1]
        )
        if (frame_counts >= MIN_SPEAKER_FRAMES).sum() >= min_speakers:
            return
        has_changed = False
        for speaker in np.flatnonzero(frame_counts < MIN_SPEAKER_FRAMES):
            frames = (labels == speaker).repeat(STRIDE)
            has_changed |= bool((posteriors[frames, speaker] < 1).any())
            posteriors[frames] = np.arange(posteriors.shape[1]) == speaker
        if not has_changed:
            return
