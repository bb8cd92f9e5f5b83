"""`diarkit train fusion`: new networks, or those of an existing model adapted to a corpus."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diarkit.clustering.clusterer import VbxClusterer
from diarkit.clustering.segments import SEGMENT_FRAMES
from diarkit.config import Settings, TrainingSettings
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.features.bands import BAND_COUNT
from diarkit.formats.model_file import DETECTOR, EMBEDDER
from diarkit.models.frame_network import FrameNetwork
from diarkit.models.fusion_model import CLUSTERING, FusionModel, load_fusion_model
from diarkit.models.onnx_network import OnnxNetwork
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.confidence import CONFIDENCE
from diarkit.resegmentation.speaker_models import INPUT_DIMS
from diarkit.simulation.turns import read_pattern
from diarkit.timeline import Labels, encode_labels, to_frames
from diarkit.training.architectures import DetectorNetwork, ResegmenterNetwork
from diarkit.training.audio.clips import VoiceSet
from diarkit.training.audio.conversations import SceneSampler
from diarkit.training.audio.noises import NoiseFiles, read_noises
from diarkit.training.audio.voices import extract_voices, read_meetings, read_voices
from diarkit.training.back_end import (
    ADAPTATION_PRIOR_WEIGHT,
    FROM_SCRATCH_PRIOR_WEIGHT,
    calibrate_clustering,
    embed_meetings,
    fit_confidence,
    list_excerpts,
)
from diarkit.training.detector import train_detector
from diarkit.training.embedding import train_embedding
from diarkit.training.embedding_adaptation import adapt_embedding
from diarkit.training.export import export_network, load_embedding, load_weights
from diarkit.training.labelled_features import LabelledFeatures, read_labelled_features
from diarkit.training.optimization import TrainingRun
from diarkit.training.resegmenter import collect_examples, train_resegmenter

log = logging.getLogger(__name__)

MIN_SEGMENT_COUNT = 3


class TrainingData(NamedTuple):
    meetings: DataDir | None
    voices: DataDir | None  # single speakers' utterances
    noises: NoiseFiles
    patterns: Sequence[Path]  # RTTMs of real meetings


def train_fusion(data: TrainingData, settings: Settings, training: TrainingSettings, run: TrainingRun) -> FusionModel:
    """Train the parts that `training` names. The others are those of the settings' model."""
    model = load_fusion_model(settings.sad.fusion_model)
    if DETECTOR in training.trained_parts or EMBEDDER in training.trained_parts:
        model = train_audio_networks(model, data, settings, training, run)
    if "scores" in training.trained_parts:
        assert data.meetings
        meetings = read_labelled_features(data.meetings, settings, model, run.thread_count)
        if not any(meeting.features.speech.sum() > MIN_SEGMENT_COUNT * SEGMENT_FRAMES for meeting in meetings):
            raise InputError(f"{data.meetings.path}: too little speech was detected to train on")
        with limit_threads():
            model = train_back_end(model, meetings, training.from_scratch, run)
    return model


def train_audio_networks(
    model: FusionModel, data: TrainingData, settings: Settings, training: TrainingSettings, run: TrainingRun
) -> FusionModel:
    """Train the embedding, the detector or both."""
    meetings = read_meetings(data.meetings, settings, run.thread_count) if data.meetings else []
    clips, room_tones = read_voices(data.voices, run.thread_count) if data.voices else ([], [])
    if data.voices and not clips:
        raise InputError(f"{data.voices.path}: no speech was found in the utterances")
    noises = read_noises(data.noises, room_tones)
    if EMBEDDER in training.trained_parts:
        if training.from_scratch:
            embedding = train_embedding(VoiceSet.from_clips(clips + extract_voices(meetings)), noises, run)
        else:
            voices = VoiceSet.from_clips(clips) if clips else None
            embedding = adapt_embedding(load_embedding(model.embedding), meetings, voices, noises, run)
        model = replace(model, embedding=export_network(embedding, BAND_COUNT))
    if DETECTOR in training.trained_parts:
        patterns = list(map(read_turn_frames, data.patterns))
        sampler = SceneSampler(meetings, VoiceSet.from_clips(clips) if clips else None, noises, patterns)
        initial = (
            None if training.from_scratch else load_weights(DetectorNetwork(), get_detector_weights(model.detector))
        )
        model = replace(model, detector=export_network(train_detector(sampler, initial, run), 2 * BAND_COUNT))
    return model


def get_detector_weights(detector: FrameNetwork) -> dict[str, np.ndarray]:
    """Return the weights of `detector`; those of the shipped one if it has the architecture of formats 1 and 2."""
    return detector.weights if isinstance(detector, OnnxNetwork) else get_detector_weights(load_fusion_model().detector)


def read_turn_frames(path: Path) -> Labels:
    """Return the (turns, 3) start frame, stop frame and speaker of an RTTM, sorted by start."""
    starts, durations, speakers = zip(*sorted(read_pattern(path)), strict=True)
    stops = [to_frames(start + duration) for start, duration in zip(starts, durations, strict=True)]
    return np.column_stack([list(map(to_frames, starts)), stops, encode_labels(speakers)])


def train_back_end(
    model: FusionModel, meetings: Sequence[LabelledFeatures], from_scratch: bool, run: TrainingRun
) -> FusionModel:
    """Refit the clustering's calibration, then the resegmenter on its results, then the confidences."""
    excerpts = list_excerpts(meetings)
    log.info("%d recordings and excerpts to train on", len(excerpts))
    segments = embed_meetings(excerpts)
    prior_weight = FROM_SCRATCH_PRIOR_WEIGHT if from_scratch else ADAPTATION_PRIOR_WEIGHT
    constants = calibrate_clustering(segments, segments, model.constants[CLUSTERING], prior_weight)
    rng = np.random.default_rng(0)
    examples = [example for excerpt in excerpts for example in collect_examples(excerpt, VbxClusterer(constants), rng)]
    assert isinstance(model.resegmenter, OnnxNetwork)
    initial = None if from_scratch else load_weights(ResegmenterNetwork(INPUT_DIMS), model.resegmenter.weights)
    resegmenter = export_network(train_resegmenter(examples, initial, run), INPUT_DIMS)
    model = replace(model, resegmenter=resegmenter, constants=model.constants | {CLUSTERING: constants})
    return replace(model, constants=model.constants | {CONFIDENCE: fit_confidence(excerpts, model)})
