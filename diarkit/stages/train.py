"""`diarkit train`: train a model file on a labelled data directory."""

import logging
import math
import shlex
from collections.abc import Collection, Sequence
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from diarkit.config import Options, Settings, TrainingSettings
from diarkit.config.setting import parse_setting_value
from diarkit.datadir.prepare import AUDIO_SUFFIXES
from diarkit.datadir.reader import DataDir
from diarkit.errors import DiarkitError, InputError, SettingsError
from diarkit.formats.checkpoints import CheckpointStore
from diarkit.formats.model_file import DETECTOR, EMBEDDER, read_model, write_model
from diarkit.formats.text import check_target
from diarkit.parallel.runner import JobConfig
from diarkit.training.mixtures import train_sad, train_ubm

log = logging.getLogger(__name__)

SYSTEM_BY_MODEL_KIND = {"sad": "icsi", "ubm": "lia", "fusion": "fusion"}  # the source of the default settings


class AuxiliaryData(NamedTuple):
    """Optional directories for training the detector or the embedding, besides the data directory."""

    noises: Sequence[Path] = ()
    events: Sequence[Path] = ()
    music: Sequence[Path] = ()
    patterns: Sequence[Path] = ()
    voices: Path | None = None


NO_AUXILIARY_DATA = AuxiliaryData()


def train_model(
    kind: str,
    data: DataDir,
    path: Path,
    options: Options,
    jobs: JobConfig,
    auxiliary: AuxiliaryData = NO_AUXILIARY_DATA,
) -> None:
    check_target(path, read_model, "a model")
    training_fields = {setting.name: setting for setting in fields(TrainingSettings)}
    training_options = {
        name: parse_setting_value(training_fields[name], options[name]) for name in training_fields.keys() & options
    }
    training = TrainingSettings(**training_options)  # type: ignore[arg-type]
    other_options = {name: value for name, value in options.items() if name not in training_fields}
    settings = Settings.from_options({"system": SYSTEM_BY_MODEL_KIND[kind], **other_options, "delay_weight": 0})
    if kind != "fusion" and training != TrainingSettings():
        raise SettingsError(
            "--parts, --utterances, --from-scratch, --steps and --max-minutes are for `diarkit train fusion`"
        )
    _check_auxiliary_data(kind, training, auxiliary)
    if kind == "fusion":
        _train_fusion(data, path, settings, training, auxiliary, jobs.nj)
    else:
        write_model(path, (train_sad if kind == "sad" else train_ubm)(data, settings, jobs.nj))


def _check_auxiliary_data(kind: str, training: TrainingSettings, auxiliary: AuxiliaryData) -> None:
    trained = training.trained_parts if kind == "fusion" else ()
    if training.utterances and training.parts == "scores":
        raise SettingsError("the calibration and the resegmenter learn from labelled meetings, not from --utterances")
    if training.utterances and DETECTOR in trained and not auxiliary.patterns:
        raise SettingsError("to learn from --utterances, the detector needs --patterns; or give --parts embedding")
    uses_audio = DETECTOR in trained or EMBEDDER in trained
    conditions = {
        "patterns": (
            DETECTOR in trained and (training.utterances or auxiliary.voices),
            "where the detector learns from --utterances or --voices",
        ),
        "voices": (uses_audio and not training.utterances, "where the detector or the embedding learns from meetings"),
    }
    for name, value in auxiliary._asdict().items():
        is_read, condition = conditions.get(name, (uses_audio, "where the detector or the embedding is trained"))
        if value and not is_read:
            raise SettingsError(f"--{name} is read only by `diarkit train fusion`, {condition}")


def _train_fusion(
    data: DataDir, path: Path, settings: Settings, training: TrainingSettings, auxiliary: AuxiliaryData, threads: int
) -> None:
    if not (find_spec("torch") and find_spec("onnx")):
        raise DiarkitError("training fusion's networks needs torch and onnx: pip install torch onnx")
    noises = [_find_files(directory, AUDIO_SUFFIXES, "audio") for directory in auxiliary.noises]
    events = [_find_files(directory, AUDIO_SUFFIXES, "audio") for directory in auxiliary.events]
    music = [_find_files(directory, AUDIO_SUFFIXES, "audio") for directory in auxiliary.music]
    patterns = [file for directory in auxiliary.patterns for file in _find_files(directory, {".rttm"}, "RTTM")]

    from diarkit.training.audio.noises import NoiseFiles
    from diarkit.training.fusion import TrainingData, train_fusion
    from diarkit.training.optimization import TrainingRun

    checkpoints = CheckpointStore(path)
    voices = DataDir(auxiliary.voices) if auxiliary.voices else None
    meetings, voices = (None, data) if training.utterances else (data, voices)
    sources = TrainingData(meetings, voices, NoiseFiles(noises, events, music), patterns)
    run = TrainingRun(training.steps, threads, checkpoints, 60 * training.max_minutes or math.inf)
    write_model(path, train_fusion(sources, settings, training, run).to_model_file())
    checkpoints.remove_all()
    if EMBEDDER in training.trained_parts:
        log.warning(
            "The embedding has changed, and the calibration and the resegmenter are still fitted to the old one. "
            "Fit them on labelled meetings: diarkit train fusion DATA NEW_MODEL --parts scores --start %s",
            shlex.quote(str(path)),
        )


def _find_files(directory: Path, suffixes: Collection[str], file_type: str) -> list[Path]:
    candidates = (
        path for path in directory.rglob("*") if path.suffix.lower() in suffixes and not path.name.startswith(".")
    )
    paths = sorted(candidates)
    if not paths:
        raise InputError(f"{directory}: " + (f"no {file_type} files here" if directory.is_dir() else "no such folder"))
    return paths
