"""LIA's evolutive HMM and its resegmentation (section 2.3). Speaker 0 is L0, who starts with all the speech."""

import logging
from collections.abc import Sequence

import numpy as np

from diarkit.clustering.lia.speaker_hmm import SpeakerHmm, WeightedStream
from diarkit.config import Bounds, TopDownSettings
from diarkit.models.adaptation import TiedFrames, fit_ubm
from diarkit.timeline import Floats, Labels, Mask, Span, encode_labels, find_label_runs, find_spans, to_frames

log = logging.getLogger(__name__)

ADDITION_BLOCK_FRAMES = 30  # decoded as one while speakers are added; also the minimum turn in resegmentation
RESEGMENTATION_BLOCK_FRAMES = 5
MAX_ADDITION_ITERATIONS = 10
MAX_RESEGMENTATION_ITERATIONS = 20


def tie_to_meeting_ubm(features: Floats, gaussian_count: int) -> TiedFrames:
    """Tie the frames to a UBM that is trained on the meeting itself (step 1)."""
    return TiedFrames(fit_ubm(features, gaussian_count, min_frames_per_gaussian=40), features)


def add_speakers(
    streams: Sequence[WeightedStream], segments: list[Span], bounds: Bounds, settings: TopDownSettings
) -> Labels:
    """Return the speaker of each frame, by steps 2 to 4. Seeds are taken from the pre-segmentation's `segments`."""
    labels = np.zeros(segments[-1][1], np.intp)
    hmm = SpeakerHmm(streams, np.arange(0, len(labels), ADDITION_BLOCK_FRAMES))
    was_seed = np.zeros(len(labels), bool)
    rejection_count = 0  # in a row
    while (speaker := labels.max() + 1) < bounds.most and not 0 < settings.patience <= rejection_count:
        candidates = find_seed_candidates(segments, (labels == 0) & ~was_seed, to_frames(settings.seed_duration))
        if not candidates:
            break
        seed = slice(*select_seed(hmm, labels, candidates, settings.selection))  # 2. speaker addition
        was_seed[seed] = True
        proposal = labels.copy()
        proposal[seed] = speaker
        proposal = hmm.adapt_and_decode(proposal, MAX_ADDITION_ITERATIONS)  # 3. adaptation and decoding
        frame_counts = np.bincount(proposal, minlength=speaker + 1)  # 4. validation
        is_valid = frame_counts[speaker] >= max(1, to_frames(settings.min_new_speaker)) and frame_counts[0] > 0
        log.info("speaker %d: %d frames, %s", speaker, frame_counts[speaker], "accepted" if is_valid else "rejected")
        if is_valid:
            labels = encode_labels(proposal)
        rejection_count = 0 if is_valid else rejection_count + 1
    while labels.max() + 1 < min(bounds.least, len(labels)):
        labels = force_speaker(hmm, labels)
    return labels


def find_seed_candidates(segments: list[Span], is_available: Mask, min_frames: int) -> list[Span]:
    """Return the runs of at least `min_frames` available frames within each of `segments`."""
    return [
        (start + first, start + last)
        for start, stop in segments
        if stop - start >= min_frames
        for first, last in find_spans(is_available[start:stop])
        if last - first >= min_frames
    ]


def select_seed(hmm: SpeakerHmm, labels: Labels, candidates: list[Span], selection: str) -> Span:
    """Return the candidate that L0's model scores highest against the UBM, or the one nearest the mean (section 4)."""
    scores = hmm.score_frames(np.flatnonzero(labels == 0))
    means = np.array([scores[start:stop].mean() for start, stop in candidates])
    return candidates[int(np.argmax(means if selection == "maximum" else -np.abs(means - means.mean())))]


def force_speaker(hmm: SpeakerHmm, labels: Labels) -> Labels:
    """Add a speaker to meet a lower bound. The seed is half of the longest turn, and there is no validation."""
    start, stop = max(find_label_runs(labels), key=lambda span: span[1] - span[0])
    if stop - start < 2:
        start = int(np.flatnonzero(labels == np.bincount(labels).argmax())[-1])
        stop = start + 1
    proposal = labels.copy()
    proposal[(start + stop) // 2 : stop] = labels.max() + 1
    return hmm.adapt_and_decode(proposal, MAX_ADDITION_ITERATIONS, min_speakers=labels.max() + 2)


def resegment_speakers(
    streams: Sequence[WeightedStream], labels: Labels, bounds: Bounds, min_speaker_seconds: float, min_distance: float
) -> Labels:
    """Decode every boundary and label again, and remove irrelevant speakers one by one.

    Those are speakers with less than `min_speaker_seconds` of speech and, beyond the paper, speakers within
    `min_distance` of another.
    """
    block_starts = np.arange(0, len(labels), RESEGMENTATION_BLOCK_FRAMES)
    hmm = SpeakerHmm(streams, block_starts, ADDITION_BLOCK_FRAMES // RESEGMENTATION_BLOCK_FRAMES)
    while True:
        labels = encode_labels(hmm.adapt_and_decode(labels, MAX_RESEGMENTATION_ITERATIONS, min_speakers=bounds.least))
        frame_counts = np.bincount(labels)
        if len(frame_counts) <= bounds.least:
            return labels
        if frame_counts.min() < to_frames(min_speaker_seconds):
            smallest = frame_counts.argmin()
            scores = hmm.score_blocks(labels)
            scores[:, smallest] = -np.inf
            labels = np.where(labels == smallest, np.repeat(scores.argmax(axis=1), hmm.block_lengths), labels)
        elif min_distance and (distances := hmm.compute_distances(labels)).min() < min_distance:
            target, source = divmod(distances.argmin(), len(distances))
            labels = np.where(labels == source, target, labels)
        else:
            return labels
        labels = encode_labels(labels)
