"""Train the GMMs of `diarkit train sad` and `diarkit train ubm`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from diarkit.config import Settings
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.formats.model_file import ModelFile
from diarkit.models.gmm import expand_frames, fit_gmm, standardise
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.lia import apply_post_normalization
from diarkit.sad.trained import CLASS_NAMES, DETECTOR_FEATURE_SETTINGS, extract_detector_features
from diarkit.timeline import Floats, to_frames, to_seconds
from diarkit.training.corpus import sample_frames

MAX_TRAINING_FRAMES = 300_000
MIN_FRAMES_PER_GAUSSIAN = 10
EM_ITERATIONS = 25
SAD_GAUSSIANS = {"hmm": 64, "lia": 32}


def train_sad(data: DataDir, settings: Settings, nj: int) -> ModelFile:
    """Train the speech and non-speech GMMs of both trained detectors."""
    frames = sample_frames(data, settings, _extract_detector_frames, MAX_TRAINING_FRAMES, nj)
    parts = {f"{detector}_{name}": detector for detector in DETECTOR_FEATURE_SETTINGS for name in CLASS_NAMES}
    feature_settings = {part: vars(DETECTOR_FEATURE_SETTINGS[detector]) for part, detector in parts.items()}
    return _fit_parts(
        "sad", frames, {part: SAD_GAUSSIANS[detector] for part, detector in parts.items()}, feature_settings
    )


def train_ubm(data: DataDir, settings: Settings, nj: int) -> ModelFile:
    """Train the external UBMs of LIA's two resegmentation passes."""
    frames = sample_frames(data, settings, _extract_ubm_frames, MAX_TRAINING_FRAMES, nj)
    parts = ("plain", "normalised")
    gaussian_counts = dict.fromkeys(parts, settings.top_down.world_gaussians)
    return _fit_parts("ubm", frames, gaussian_counts, dict.fromkeys(parts, vars(settings.features)))


def _extract_detector_frames(meeting: FrontEnd) -> dict[str, Floats]:
    parts: dict[str, Floats] = {}
    for detector in DETECTOR_FEATURE_SETTINGS:
        features, frame_mask = extract_detector_features(meeting.signal, meeting.region, detector)
        parts |= {
            f"{detector}_{name}": features[meeting.speech[frame_mask] == state]
            for state, name in enumerate(CLASS_NAMES)
        }
    return parts


def _extract_ubm_frames(meeting: FrontEnd) -> dict[str, Floats]:
    if not meeting.speech.any():
        return {}
    turn_indices = np.zeros(meeting.frames, np.intp)
    for index, turn in enumerate(sorted(meeting.input.reference or ())):
        turn_indices[to_frames(turn.start) : to_frames(turn.end)] = index
    cepstra = standardise(meeting.features[meeting.speech])
    return {"plain": cepstra, "normalised": apply_post_normalization(cepstra, turn_indices[meeting.speech])}


def _fit_parts(
    kind: str,
    frames: Mapping[str, Floats],
    gaussian_counts: Mapping[str, int],
    feature_settings: dict[str, dict[str, Any]],
) -> ModelFile:
    """Fit one GMM for each model part. `feature_settings` are stored with the model."""
    arrays: dict[str, Floats] = {}
    for part, gaussian_count in gaussian_counts.items():
        frame_count = len(frames.get(part, ()))
        min_frames = MIN_FRAMES_PER_GAUSSIAN * gaussian_count
        if frame_count < min_frames:
            class_name = "audio outside the reference's turns" if part.endswith(CLASS_NAMES[0]) else "speech"
            raise InputError(
                f"{to_seconds(frame_count)} s of {class_name} is too little to train on; "
                f"the minimum is {to_seconds(min_frames)} s"
            )
        with limit_threads():
            gmm = fit_gmm(expand_frames(frames[part]), gaussian_count, EM_ITERATIONS)
        arrays |= {f"{part}/{name}": array.astype(np.float32) for name, array in asdict(gmm).items()}
    return ModelFile(kind, feature_settings, arrays)
