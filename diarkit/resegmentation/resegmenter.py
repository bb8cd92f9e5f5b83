"""Overlap-aware resegmentation, in the manner of target-speaker VAD (Medennikov et al., 2020).

The network sees only scores, so it is tied to no voice and no room.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import ndimage, special

from diarkit.features.frame_embeddings import STRIDE
from diarkit.features.frame_features import FrameFeatures
from diarkit.models.frame_network import FrameNetwork
from diarkit.parallel.progress import track_progress
from diarkit.parallel.threads import run_in_threads
from diarkit.resegmentation.speaker_models import SpeakerModels
from diarkit.timeline import Floats, Labels, Span, split_range

BLOCK_FRAMES = 1500
MAX_BLOCK_SPEAKERS = 6  # unless the clustering has more in the block


class Resegmenter(Protocol):
    def compute_posteriors(self, features: FrameFeatures, labels: Labels) -> Floats:
        """Return (20 ms frames, speakers) posteriors. `labels` has the speaker of each 40 ms frame, or -1."""


@dataclass(frozen=True)
class TargetSpeakerResegmenter:
    network: FrameNetwork

    def compute_posteriors(self, features: FrameFeatures, labels: Labels) -> Floats:
        models = SpeakerModels(features, labels)
        # By columns, so that the blocks in which a speaker is absent take no memory.
        posteriors = np.zeros((STRIDE * len(features), models.speaker_count), np.float32, order="F")

        def run_block(block: Span) -> None:
            start = max(block[0] - self.network.context_frames, 0)
            frames = slice(start, block[1] + self.network.context_frames)
            speakers, block_posteriors = self.run_network(models, features[frames], labels[frames], start)
            rows = slice(STRIDE * block[0], STRIDE * block[1])
            posteriors[rows, speakers] = block_posteriors[rows.start - STRIDE * start : rows.stop - STRIDE * start]

        blocks = [
            block for block in split_range(0, len(features), BLOCK_FRAMES) if features.speech[slice(*block)].any()
        ]
        run_in_threads(run_block, track_progress("resegmentation", blocks))
        return posteriors

    def run_network(
        self, models: SpeakerModels, features: FrameFeatures, labels: Labels, first_frame: int = 0
    ) -> tuple[Labels, Floats]:
        """Return the candidate speakers of these frames, and their (20 ms frames, candidates) posteriors."""
        scores = models.score_frames(features, first_frame)
        speakers = select_speakers(scores, labels)
        return speakers, special.expit(self.network(models.compute_inputs(features, scores, labels, speakers))).T


class NearestSegmentResegmenter:
    """No resegmentation, for error analysis: each frame of speech goes to the speaker of the nearest segment."""

    def compute_posteriors(self, features: FrameFeatures, labels: Labels) -> Floats:
        (nearest,) = ndimage.distance_transform_edt(labels < 0, return_distances=False, return_indices=True)
        activity = (labels[nearest, None] == np.arange(labels.max() + 1)) & features.speech[:, None]
        return activity.repeat(STRIDE, axis=0).astype(np.float32)


def select_speakers(scores: Floats, labels: Labels) -> Labels:
    """Return the speakers in `labels`, and those with the highest peak scores up to MAX_BLOCK_SPEAKERS in all."""
    peaks = ndimage.uniform_filter1d(scores.sum(axis=2), 10, axis=0).max(axis=0)
    labelled_speakers = np.unique(labels[labels >= 0])
    peaks[labelled_speakers] = np.inf
    return np.sort(np.argsort(-peaks, kind="stable")[: max(MAX_BLOCK_SPEAKERS, len(labelled_speakers) + 1)])
