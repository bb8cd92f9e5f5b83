"""The confidence of each turn: the expected share of it in which its speaker really speaks."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from diarkit.clustering.segments import sum_by_label
from diarkit.core.diarization import Diarization
from diarkit.embedding.embedder import BuiltinEmbedder
from diarkit.features.transforms import l2_normalize
from diarkit.timeline import Floats, RatedTurn, to_frames

CONFIDENCE = "confidence"  # the section of the model's constants
INPUT_NAMES = "bias", "posterior", "duration", "voice"


def add_confidences(result: Diarization, frame_embeddings: Floats, constants: Mapping[str, float]) -> None:
    """Give each turn of `result` its confidence, by a logistic regression with the weights `constants`."""
    weights = np.array([constants[name] for name in INPUT_NAMES])
    confidences = special.expit(compute_confidence_inputs(result, frame_embeddings) @ weights)
    result[:] = map(RatedTurn.from_turn, result, confidences.tolist())


def compute_confidence_inputs(result: Diarization, frame_embeddings: Floats) -> Floats:
    """Return (turns, inputs): 1, the logit of the mean posterior, the log duration, and a cosine.

    That is the cosine between the turn and the rest of its speaker, which falls where two people have been merged.
    """
    columns = np.array([result.speakers.index(turn.speaker) for turn in result], np.intp)
    frame_sets = [np.arange(to_frames(turn.start), to_frames(turn.end)) for turn in result]
    means = np.array(
        [result.posteriors[frames, column].mean() for frames, column in zip(frame_sets, columns, strict=True)]
    )
    sums = BuiltinEmbedder(frame_embeddings).embed([frames[::2] for frames in frame_sets])
    speaker_sums = sum_by_label(sums, columns, len(result.speakers))
    cosines = (l2_normalize(sums) * l2_normalize(speaker_sums[columns] - 0.8 * sums)).sum(axis=1)
    seconds = np.array([turn.end - turn.start for turn in result])
    return np.column_stack([np.ones(len(result)), special.logit(means.clip(0.02, 0.98)), np.log(seconds), cosines])
