"""Fitting the back end to labelled meetings: the clustering's calibration, the resegmenter and the confidences."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from diarkit.clustering.clusterer import VbxClusterer
from diarkit.config import Bounds, DecisionSettings
from diarkit.core.diarization import Diarization
from diarkit.models.fusion_model import CLUSTERING, FusionModel
from diarkit.pipelines.back_end import embed_with_builtin, run_back_end
from diarkit.pipelines.confidence import CONFIDENCE, INPUT_NAMES, compute_confidence_inputs
from diarkit.resegmentation.binarization import binarize_posteriors, remove_short_segments
from diarkit.resegmentation.resegmenter import TargetSpeakerResegmenter
from diarkit.timeline import SUBSAMPLING, Floats, to_frames, turns_to_activity
from diarkit.training.calibration import (
    LabelledSegments,
    compute_clustering_cost,
    fit_logistic_regression,
    fit_pair_score,
    search_constants,
)
from diarkit.training.labelled_features import LabelledFeatures, sample_excerpts

log = logging.getLogger(__name__)

# The penalty on leaving the pair score's initial weights, in recordings.
ADAPTATION_PRIOR_WEIGHT = 0.1
FROM_SCRATCH_PRIOR_WEIGHT = 0.005
VBX_SEARCH_FACTORS = {
    "vbx_regularization": 1.4,
    "vbx_acoustic_scale": 1.3,
    "vbx_duration_exponent": 1.3,
    "vbx_switch_probability": 2.0,
    "vbx_gap_seconds": 2.0,
    "vbx_spatial_weight": 2.0,
}
SCORE_SEARCH_FACTORS = {"voice_cosine": 1.6, "voice_centred_cosine": 1.25}
SCORE_SEARCH_OFFSETS = {"bias": 0.4, "spatial_bias": 0.5}


def list_excerpts(meetings: Sequence[LabelledFeatures]) -> list[LabelledFeatures]:
    rng = np.random.default_rng(0)
    return [excerpt for meeting in meetings for excerpt in meeting.iterate_excerpts(rng)]


def list_segment_excerpts(meetings: Sequence[LabelledSegments]) -> list[LabelledSegments]:
    """Return the same for embeddings that are known only for the segments of whole meetings."""
    rng = np.random.default_rng(0)
    excerpts = [
        meeting.select_frames(frames)
        for meeting in meetings
        for frames in sample_excerpts(len(meeting.embedded.segments.frame_segments), rng)
    ]
    return [*meetings, *(excerpt for excerpt in excerpts if excerpt.overlaps.any())]


def embed_meetings(meetings: Sequence[LabelledFeatures]) -> list[LabelledSegments]:
    return [LabelledSegments.from_features(meeting, embed_with_builtin(meeting.features)) for meeting in meetings]


def calibrate_clustering(
    train: Sequence[LabelledSegments],
    dev: Sequence[LabelledSegments],
    initial: Mapping[str, float],
    prior_weight: float,
) -> dict[str, float]:
    """Fit the pair score on `train`, and search the constants of VBx and some of the score's weights on `dev`.

    The score is fitted again for each setting of VBx, since it must suit the clusters that VBx leaves.
    """

    def compute_refitted_cost(constants: Mapping[str, float]) -> float:
        return compute_clustering_cost(dev, fit_pair_score(train, constants, prior_weight))

    constants = search_constants(compute_refitted_cost, initial, VBX_SEARCH_FACTORS, {})
    constants = fit_pair_score(train, constants, prior_weight)
    compute_cost = partial(compute_clustering_cost, dev)
    return search_constants(compute_cost, constants, SCORE_SEARCH_FACTORS, SCORE_SEARCH_OFFSETS)


def fit_confidence(meetings: Sequence[LabelledFeatures], model: FusionModel) -> dict[str, float]:
    """Fit the weights that predict the share of each turn in which its speaker speaks, after the optimal mapping."""
    rows = np.vstack([np.zeros((0, len(INPUT_NAMES) + 2)), *(collect_turns(meeting, model) for meeting in meetings)])
    start = np.array([model.constants[CONFIDENCE][name] for name in INPUT_NAMES])
    sample_weights = rows[:, -1] * len(rows) / (rows[:, -1].sum() + 1e-9)
    weights = fit_logistic_regression(rows[:, :-2], rows[:, -2], sample_weights, start, prior_weight=10)
    return dict(zip(INPUT_NAMES, weights.round(3).tolist(), strict=True))


def collect_turns(meeting: LabelledFeatures, model: FusionModel) -> Floats:
    """Diarize `meeting`, and return a row for each turn: the confidence's inputs, its correct share and its weight."""
    from scipy.optimize import linear_sum_assignment

    features = meeting.features
    clusterer = VbxClusterer(model.constants[CLUSTERING])
    resegmenter = TargetSpeakerResegmenter(model.resegmenter)
    _, posteriors = run_back_end(features, embed_with_builtin(features), clusterer, resegmenter, Bounds())
    posteriors = posteriors.repeat(SUBSAMPLING, axis=0)
    activity = binarize_posteriors(posteriors, DecisionSettings())
    remove_short_segments(activity)
    result = Diarization.of(activity, posteriors)
    if not result:
        return np.zeros((0, len(INPUT_NAMES) + 2))
    reference = meeting.reference.reshape(-1, meeting.reference.shape[2]).repeat(SUBSAMPLING, axis=0)
    overlaps = turns_to_activity(result, result.speakers, len(reference)).T.astype(np.float32) @ reference
    mapping = {result.speakers[row]: column for row, column in zip(*linear_sum_assignment(-overlaps), strict=True)}
    shares = [
        reference[to_frames(start) : to_frames(end), mapping[speaker]].mean() if speaker in mapping else 0
        for start, end, speaker in result
    ]
    inputs = compute_confidence_inputs(result, features.embeddings)
    return np.column_stack([inputs, shares, np.full(len(result), meeting.weight / len(result))])
