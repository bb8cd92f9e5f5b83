#!/usr/bin/env python3
"""Tune the constants of a `fusion` model on dev meetings, and write them as text beside its weights."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

import diarkit
from diarkit.cli import script
from diarkit.clustering.statistics import EmbeddedSegments
from diarkit.config import Bounds, Settings
from diarkit.datadir.reader import DataDir
from diarkit.features.frame_features import pair_frames
from diarkit.formats.model_file import write_model
from diarkit.models.fusion_model import CLUSTERING, GENERIC_CLUSTERING, FusionModel, load_fusion_model
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.confidence import CONFIDENCE
from diarkit.pipelines.dispatch import run_system
from diarkit.pipelines.inputs import extract_frame_features
from diarkit.sad.segmenter import SEGMENTATION
from diarkit.stages.recordings import resolve_audio_settings
from diarkit.training.audio.voices import read_meeting_weights
from diarkit.training.back_end import (
    FROM_SCRATCH_PRIOR_WEIGHT,
    calibrate_clustering,
    embed_meetings,
    fit_confidence,
    list_excerpts,
    list_segment_excerpts,
)
from diarkit.training.calibration import LabelledSegments, search_constants
from diarkit.training.corpus import build_reference_front_end, compute_reference_activity, get_labelled_meetings
from diarkit.training.labelled_features import LabelledFeatures, read_labelled_features

SEGMENTATION_OFFSETS = {"powerset_weight": 0.15, "local_speaker_weight": 0.15, "spatial_local_speaker_weight": 0.15}
SHARED_STREAMS = "levels", "detector", "embedding", "loudness", "segmentation", "spatial"


def embed_externally(model: FusionModel, dev: DataDir, options: dict[str, str]) -> list[LabelledSegments]:
    """Return the meetings of `dev` and excerpts of them, as `options` segment and embed them."""
    settings = resolve_audio_settings(options)
    weights = read_meeting_weights(dev)
    results = []
    for entry in get_labelled_meetings(dev):
        meeting = build_reference_front_end(entry, settings).replace_input(speech=None, model=model)
        if meeting.speech.any():
            features = extract_frame_features(meeting, meeting.cache.segmenter(meeting))
            vectors = meeting.cache.local_vectors
            embedded = EmbeddedSegments.from_features(meeting.cache.segments, vectors, features)
            labelled = LabelledFeatures(
                features, pair_frames(compute_reference_activity(meeting)), weights.get(entry.id, 1)
            )
            results.append(LabelledSegments.from_features(labelled, embedded))
    return list_segment_excerpts(results)


def tune_clustering(
    model: FusionModel,
    train: Sequence[LabelledSegments],
    dev: Sequence[LabelledSegments],
    external: Sequence[LabelledSegments],
) -> FusionModel:
    """Calibrate the clustering for the model's embedding, and one for all others on that and the `external` ones."""
    constants = dict(model.constants)
    constants[CLUSTERING] = calibrate_clustering(train, dev, constants[CLUSTERING], FROM_SCRATCH_PRIOR_WEIGHT)
    if external:
        pooled = [*dev, *external]
        constants[GENERIC_CLUSTERING] = calibrate_clustering(
            pooled, pooled, constants[GENERIC_CLUSTERING], FROM_SCRATCH_PRIOR_WEIGHT
        )
    return replace(model, constants=constants)


def tune_segmentation(model: FusionModel, dev: DataDir) -> FusionModel:
    """Search the weights of pyannote's segmentation model in `neural` for the lowest weighted mean DER."""
    settings = resolve_audio_settings({"system": "neural", "embedding_model": "builtin"})
    meetings = get_labelled_meetings(dev)
    weights = [read_meeting_weights(dev).get(meeting.id, 1) for meeting in meetings]
    front_ends = [build_reference_front_end(meeting, settings).replace_input(speech=None) for meeting in meetings]

    def compute_cost(constants: dict[str, float]) -> float:
        if not all(0 <= constants[name] <= 1 for name in SEGMENTATION_OFFSETS):
            return np.inf
        errors = []
        candidate = replace(model, constants=model.constants | {SEGMENTATION: constants})
        for index, previous in enumerate(front_ends):
            streams = previous.cache.get_computed_streams()
            meeting = previous.replace_input(
                model=candidate, streams={name: streams[name] for name in streams.keys() & SHARED_STREAMS}
            )
            front_ends[index] = meeting
            result = run_system(meeting, Bounds())
            errors.append(diarkit.score(meeting.input.reference or [], result, uem=meeting.input.uem).overall.der or 0)
        return float(np.average(errors, weights=weights)) / 100

    constants = search_constants(compute_cost, model.constants[SEGMENTATION], {}, SEGMENTATION_OFFSETS)
    return replace(model, constants=model.constants | {SEGMENTATION: constants})


def write_shipped_model(model: FusionModel, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    write_model(output_directory / "fusion.npz", replace(model.to_model_file(), constants={}))
    model_ids = {part: network.model_id for part, network in model.networks.items()}
    content = {"model_ids": model_ids, "constants": model.constants}
    (output_directory / "fusion.json").write_text(json.dumps(content, indent=2) + "\n")


def main(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="From `diarkit train fusion`.")],
    train: Annotated[Path, Argument(help="The data directory on which the pair scores are fitted.")],
    dev: Annotated[Path, Argument(help="The one on which the rest is tuned; its meeting2weight balances domains.")],
    output_directory: Annotated[Path, Argument(help="Output directory: fusion.npz and fusion.json.")],
    neural: Annotated[bool, Option(help="Tune `neural` too, which fetches its segmentation model.")] = True,
    embedding_model: Annotated[
        list[str] | None, Option(help="Fit the constants for other embeddings with this one; may be repeated.")
    ] = None,
) -> None:
    logging.getLogger("diarkit.training").setLevel(logging.INFO)
    model = load_fusion_model(str(model_path))
    with limit_threads():
        train_features, dev_features = (
            read_labelled_features(DataDir(path), Settings.from_options({}), model) for path in (train, dev)
        )
        train_segments, dev_segments = (
            embed_meetings(list_excerpts(features)) for features in (train_features, dev_features)
        )
        external_segments = [
            segments
            for name in embedding_model or ()
            for segments in embed_externally(
                model, DataDir(dev), {"system": "neural" if neural else "fusion", "embedding_model": name}
            )
        ]
        model = tune_clustering(model, train_segments, dev_segments, external_segments)
        model = replace(model, constants=model.constants | {CONFIDENCE: fit_confidence(dev_features, model)})
        if neural:
            model = tune_segmentation(model, DataDir(dev))
    write_shipped_model(model, output_directory)


if __name__ == "__main__":
    script(main)
