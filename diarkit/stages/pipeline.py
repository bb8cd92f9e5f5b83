"""The stages `beamform`, `sad`, `features`, `embed` and `diarize`, and the task of `diarkit run`."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from diarkit.audio.blocks import write_wav
from diarkit.config import STAGE_GROUPS, Bounds
from diarkit.config.catalogue import BEAM_STREAMS, STREAMS, get_detector_spec, get_system_spec
from diarkit.datadir.tables import (
    ID_SEPARATOR,
    TableLines,
    build_confidence_table,
    build_name_table,
    build_segment_tables,
    build_speaker_tables,
    format_durations,
    format_segments,
    is_kaldi_readable,
    make_utterance,
)
from diarkit.features.transforms import l2_normalize
from diarkit.formats.ark import write_ark
from diarkit.formats.datadir import Utterance
from diarkit.formats.rttm import sanitize_field
from diarkit.formats.table import format_table_lines
from diarkit.stages.task import SIGNAL_FILE, Stage, StageTask, TaskResult
from diarkit.timeline import (
    SAMPLE_RATE,
    Floats,
    Region,
    collect_name_confidences,
    find_spans,
    make_subsegments,
    mask_to_regions,
    to_frames,
    to_seconds,
)

if TYPE_CHECKING:
    from diarkit.pipelines.front_end import FrontEnd

log = logging.getLogger(__name__)


class MergedResults(NamedTuple):
    """The results of the meetings that succeeded, from which a stage builds its tables."""

    by_meeting: Mapping[str, TaskResult]
    speaker_by_utterance: Mapping[Utterance, str]
    scps: Mapping[str, Mapping[str, str]]  # the scp entries, by archive and key

    def get_utterance_entries(self, archive: str) -> dict[str, str]:
        """Return the scp entries of `archive`, without those of regions that are too short to be utterances."""
        return {utterance.id: self.scps[archive][utterance.id] for utterance in self.speaker_by_utterance}


class PipelineStage(Stage):
    """A stage that runs the pipeline up to some step. `Planner` makes its tasks, and `Merger` writes its output."""

    reuses_signal: ClassVar[bool] = True  # whether an earlier stage's signal is used, if it is still valid
    runs_system: ClassVar[bool] = False  # whether tasks get the speaker count, features, x-vectors and oracle turns
    required_archives: ClassVar[tuple[str, ...]] = ()  # written even if they are empty
    recorded_groups: ClassVar[tuple[str, ...]] = ()  # the settings in `Origin`, besides those of the signal and the SAD
    reference_table: ClassVar[str] = "rttm"

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups of settings on which the result depends."""
        return STAGE_GROUPS[self.name]

    @property
    def detects_speech(self) -> bool:
        return "sad" in self.groups

    @classmethod
    def execute(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        cls.compute_result(task, front_end, directory, result)
        _save_signal(task, front_end, directory, result)

    @classmethod
    @abstractmethod
    def compute_result(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        """Do the work of `execute`, except saving the signal."""

    def list_segments(self, meeting_id: str, result: TaskResult) -> list[tuple[str, Region]]:
        """Return the speaker id and the region of each utterance: the speech, or else the whole recording."""
        full_region = (0.0, to_seconds(int(result.seconds / to_seconds(1))))
        return [(meeting_id, region) for region in ([full_region] if result.speech is None else result.speech)]

    def build_tables(self, merged: MergedResults) -> TableLines:
        """Return the tables of the utterances, and any that are specific to this stage."""
        utterances = merged.speaker_by_utterance
        tables = build_speaker_tables({utterance.id: speaker for utterance, speaker in utterances.items()})
        return tables | {"utt2dur": format_durations(utterances), "segments": format_segments(utterances)}


class BeamformStage(PipelineStage):
    name = "beamform"
    reuses_signal = False
    required_archives = tuple(STREAMS[stream].archive for stream in BEAM_STREAMS)

    @classmethod
    def compute_result(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        beam = front_end.audio.beam
        log.info("%d channels; the reference is number %d", front_end.mics.channels, beam.reference + 1)
        _save_streams(task, front_end, directory, result, BEAM_STREAMS)
        if front_end.input.speech is not None:
            result.speech = mask_to_regions(front_end.speech)


class SadStage(PipelineStage):
    name = "sad"

    @classmethod
    def compute_result(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        result.speech = mask_to_regions(front_end.speech)
        if not result.speech:
            log.warning("no speech found")
        else:
            _save_streams(task, front_end, directory, result, get_detector_spec(front_end.settings.sad.sad).streams)


class FeaturesStage(SadStage):
    name = "features"
    required_archives = ("feats",)
    recorded_groups = ("features", "delays")

    @classmethod
    def compute_result(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        super().compute_result(task, front_end, directory, result)
        matrices = (
            (make_utterance(task.meeting, task.meeting, region).id, front_end.features[start:stop])
            for region, (start, stop) in zip(
                mask_to_regions(front_end.speech), find_spans(front_end.speech), strict=True
            )
        )
        result.offsets["feats"] = write_ark(directory / "feats.ark", matrices)
        if result.speech and not task.tracks:
            _save_streams(task, front_end, directory, result, get_system_spec(front_end.settings.system.system).streams)

    def build_tables(self, merged: MergedResults) -> TableLines:
        frame_counts = {key: to_frames(end - start) for key, _, start, end in merged.speaker_by_utterance}
        return super().build_tables(merged) | {
            "feats.scp": format_table_lines(merged.get_utterance_entries("feats")),
            "utt2num_frames": format_table_lines(frame_counts),
            "frame_shift": [str(to_seconds(1))],
        }


class EmbedStage(SadStage):
    name = "embed"
    required_archives = ("xvector",)

    @classmethod
    def compute_result(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        from diarkit.pipelines.inputs import create_embedder

        super().compute_result(task, front_end, directory, result)
        windows = make_subsegments(mask_to_regions(front_end.speech))
        names = (make_utterance(task.meeting, task.meeting, window).id for window in windows)
        vectors = create_embedder(front_end).embed(
            [np.arange(to_frames(start), to_frames(end)) for start, end in windows]
        )
        result.offsets["xvector"] = write_ark(directory / "xvector.ark", zip(names, l2_normalize(vectors), strict=True))

    def list_segments(self, meeting_id: str, result: TaskResult) -> list[tuple[str, Region]]:
        return [(meeting_id, window) for window in make_subsegments(result.speech or [])]

    def build_tables(self, merged: MergedResults) -> TableLines:
        entries = merged.get_utterance_entries("xvector")
        return super().build_tables(merged) | {"xvector.scp": format_table_lines(entries)}


class RunStage(Stage):
    """Diarization that saves only the turns. `recordings.diarize_files` plans its tasks and writes its RTTMs."""

    name = "run"

    @classmethod
    def execute(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        from diarkit.pipelines.dispatch import run_system

        bounds = front_end.settings.speakers.get_bounds(task.num_speakers)
        log.info("speakers: %s", "not given" if bounds == Bounds() else f"from {bounds.least} to {bounds.most}")
        result.turns = list(run_system(front_end, bounds))
        log.info("%d turns of %d speakers", len(result.turns), len({turn.speaker for turn in result.turns}))


class DiarizeStage(PipelineStage):
    name = "diarize"
    runs_system = True
    reference_table = "ref.rttm"

    @classmethod
    def compute_result(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        RunStage.execute(task, front_end, directory, result)
        if result.turns and not task.tracks and front_end.cache.xvectors:
            result.offsets["xvector"] = write_ark(directory / "xvector.ark", _name_xvectors(task.meeting, front_end))

    def list_segments(self, meeting_id: str, result: TaskResult) -> list[tuple[str, Region]]:
        return [(f"{meeting_id}{ID_SEPARATOR}{sanitize_field(turn.speaker)}", turn[:2]) for turn in result.turns]

    def build_tables(self, merged: MergedResults) -> TableLines:
        turns = {key: result.turns for key, result in merged.by_meeting.items()}
        names = (name for meeting_turns in turns.values() for name in collect_name_confidences(meeting_turns))
        return {
            "rttm": [line for key, result in merged.by_meeting.items() for line in result.format_rttm(key)],
            **build_segment_tables(merged.speaker_by_utterance),
            **build_confidence_table(turns),
            **build_name_table(names),
        }


def _save_streams(
    task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult, streams: Iterable[str]
) -> None:
    """Write each non-empty stream among `streams` to its archive, if it has one."""
    for name in streams:
        archive = STREAMS[name].archive
        if not archive:
            continue
        matrix = front_end.stream(name)
        if matrix.size:
            result.offsets[archive] = write_ark(directory / f"{archive}.ark", [(task.meeting, matrix)])


def _save_signal(task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
    """Provide 16 kHz 16-bit mono audio for Kaldi: the source if it has that format, or else a new WAV."""
    result.seconds = front_end.signal.samples / SAMPLE_RATE
    result.retimed = front_end.audio.is_retimed
    if task.wav:
        result.wav = task.wav
    elif front_end.signal.kaldi_ready and all(map(is_kaldi_readable, task.mics.values())):
        (result.wav,) = task.mics.values()
    else:
        write_wav(directory / SIGNAL_FILE, front_end.signal)


def _name_xvectors(meeting_id: str, front_end: "FrontEnd") -> Iterator[tuple[str, Floats]]:
    """Yield each x-vector with an utterance id that spans its first and last frame."""
    from diarkit.embedding.embedder import FRAME_STEP

    for frames, vector in front_end.cache.xvectors:
        region = to_seconds(FRAME_STEP * frames[0]), to_seconds(FRAME_STEP * (frames[-1] + 1))
        yield make_utterance(meeting_id, meeting_id, region).id, vector
