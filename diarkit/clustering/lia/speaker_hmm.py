"""An HMM with a state for each speaker, and LIA's loop of adapting and decoding it (section 2.3, step 3)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from diarkit.models.adaptation import TiedFrames, compute_speaker_distances
from diarkit.models.viterbi import decode_viterbi
from diarkit.timeline import Floats, Labels

SWITCH_COST = 66.0  # stay against switch at 9 to 1, on the mean score of 30 frames
CONVERGED_CHANGE_FRACTION = 0.003  # of the frames; the loop ends when fewer change their label


class WeightedStream(NamedTuple):
    frames: TiedFrames
    weight: float


class SpeakerHmm:
    """Decodes blocks of frames that begin at `block_starts`. A turn lasts at least `min_blocks`."""

    def __init__(self, streams: Sequence[WeightedStream], block_starts: Labels, min_blocks: int = 1) -> None:
        self.streams = streams
        self.block_starts = block_starts
        self.min_blocks = min_blocks
        self.block_lengths = np.diff(block_starts, append=len(streams[0].frames.features))
        self._score_cache: dict[bytes, Floats] = {}

    def score_frames(self, frame_indices: Labels) -> Floats:
        """Return the joint log-likelihood ratio of every frame, for a speaker adapted to `frame_indices`."""
        scores = [
            weight * tied.score_frames(tied.accumulate_statistics(frame_indices)) for tied, weight in self.streams
        ]
        return np.sum(scores, axis=0)

    def score_blocks(self, labels: Labels) -> Floats:
        """Return (blocks, speakers) scores. A speaker whose frames are those of the last call is not scored again."""
        cached_scores = self._score_cache
        self._score_cache = {}
        columns = []
        for speaker in range(labels.max() + 1):
            frame_mask = labels == speaker
            key = np.packbits(frame_mask).tobytes()
            if key not in cached_scores:
                cached_scores[key] = np.add.reduceat(self.score_frames(np.flatnonzero(frame_mask)), self.block_starts)
            self._score_cache[key] = cached_scores[key]
            columns.append(cached_scores[key])
        return np.stack(columns, axis=1)

    def compute_distances(self, labels: Labels) -> Floats:
        """Return the (speakers, speakers) distances, as a weighted sum over the streams."""
        speaker_frames = [np.flatnonzero(labels == speaker) for speaker in range(labels.max() + 1)]
        distances = [
            weight * compute_speaker_distances(tied.ubm, list(map(tied.accumulate_fold_statistics, speaker_frames)))
            for tied, weight in self.streams
        ]
        return np.sum(distances, axis=0)

    def adapt_and_decode(self, labels: Labels, max_iterations: int, min_speakers: int = 1) -> Labels:
        """Iterate until convergence. Speakers keep their indices; all but `min_speakers` may end with no frames."""
        for _ in range(max_iterations):
            scores = self.score_blocks(labels)
            scores[:, np.bincount(labels) == 0] = -1e6
            path = decode_viterbi(scores, self.min_blocks, SWITCH_COST)
            if np.count_nonzero(np.bincount(path)) < min_speakers:
                break
            previous_labels = labels
            labels = np.repeat(path, self.block_lengths)
            if (labels != previous_labels).mean() < CONVERGED_CHANGE_FRACTION:
                break
        return labels
