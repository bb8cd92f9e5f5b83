"""The unit of work, one stage on one meeting: the task and its result, both serialized as JSON, and the `Stage`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from diarkit.audio.files import get_file_state
from diarkit.audio.source import FileStateGetter, compute_fingerprint
from diarkit.config import MODEL_SETTINGS
from diarkit.config.catalogue import PLUGIN_NAME_PATTERN
from diarkit.config.clustering import BUILTIN_EMBEDDING
from diarkit.config.plugins import list_source_files
from diarkit.core.lazy import lazy_property
from diarkit.datadir.ids import encode_file_name
from diarkit.formats.ark import get_archive_path
from diarkit.formats.datadir import Meeting, Utterance
from diarkit.formats.origin import compute_digest
from diarkit.formats.rttm import format_rttm_lines
from diarkit.timeline import RatedTurn, Region, Turn
from diarkit.version import VERSION

if TYPE_CHECKING:
    from diarkit.pipelines.front_end import FrontEnd

ArchiveSlice = tuple[str, float, float]  # an scp entry, and the start and end of its utterance
RESULT_FILE = "result.json"
SIGNAL_FILE = "signal.wav"
EMBEDDINGS_FILE = "voices.npy"  # a row for each of `list_speakers`: the embedding, then the seconds of speech


def list_speakers(turns: Iterable[Turn]) -> list[str]:
    return sorted({speaker for _, _, speaker in turns})


def get_speaker_file_name(speaker_index: int) -> str:
    """Return the file name of a separated speaker's signal, by the speaker's index in `list_speakers`."""
    return f"speaker{speaker_index}.wav"


def uses_first_clock(meeting: Meeting) -> bool | None:
    """Return whether the meeting's times are on its first file's clock; None if it has none, so the audio decides."""
    has_segments = any(
        utterance != Utterance(utterance.recording, utterance.recording) for utterance in meeting.utterances
    )
    has_times = has_segments or meeting.origin.wav or meeting.uem is not None or meeting.reference is not None
    return not meeting.origin.retimed if has_times else None


@dataclass(frozen=True)
class StageTask:
    """Everything that the result depends on, as plain JSON values."""

    stage: str
    meeting: str
    mics: dict[str, str]
    options: dict[str, Any]
    uem: list[Region] | None = None
    num_speakers: int | None = None
    wav: str | None = None  # the entry of the signal, if an earlier stage has written it
    speech_source: str = ""  # detected, given, reference or oracle
    speech: list[Region] | None = None
    vad: list[ArchiveSlice] | None = None
    feats: list[ArchiveSlice] | None = None
    frame_shift: float = 0.01
    streams: dict[str, str] = field(default_factory=dict)  # scp entries of streams that an earlier stage saved
    oracle: list[Turn] | None = None
    tracks: bool = False  # whether each microphone is a single-speaker track
    first_clock: bool | None = None  # whether times are the first file's; None if the audio and any labels decide
    turns: list[Turn] | None = None  # whose speakers are to be separated or linked
    xvectors: list[ArchiveSlice] | None = None
    code: dict[str, str] = field(default_factory=dict)  # the file or directory of each plugin module

    def list_inputs(self) -> list[str]:
        """Return every input as a wav.scp entry: the audio, the models and the archives."""
        slices = [*(self.vad or ()), *(self.feats or ()), *(self.xvectors or ())]
        archives = {get_archive_path(entry) for entry, _, _ in slices}
        archives.update(map(get_archive_path, self.streams.values()))
        models = [
            self.options.get(name)
            for name in [*MODEL_SETTINGS.values(), "segmentation_model", "embedding_model", "voiceprints"]
        ]
        paths = [
            path for path in models if path and path != BUILTIN_EMBEDDING and not PLUGIN_NAME_PATTERN.fullmatch(path)
        ]
        return [*self.mics.values(), *filter(None, [self.wav]), *paths, *sorted(archives)]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def compute_name(self, stat_file: FileStateGetter = get_file_state) -> str:
        """Return `<meeting>.<digest>`, where the digest covers the task, the release and the input files' states."""
        files = (
            [compute_fingerprint(entry, stat_file) for entry in self.list_inputs()],
            list(map(stat_file, list_source_files(self.code.values()))),
        )
        return f"{encode_file_name(self.meeting)}.{compute_digest([VERSION, self.to_dict(), list(self.mics), files])}"

    def freeze_name(self, stat_file: FileStateGetter) -> "StageTask":
        """Set `name` from the file states that `stat_file` saw during planning, and return the task."""
        vars(self)["name"] = self.compute_name(stat_file)
        return self

    @lazy_property
    def name(self) -> str:
        """The name of the result directory. Different results never share a name, so none can be stale."""
        return self.compute_name()


@dataclass
class TaskResult:
    seconds: float = 0.0
    wav: str | None = None  # the entry for wav.scp, unless the task wrote a new WAV
    speech: list[Region] | None = None
    turns: list[Turn] = field(default_factory=list)
    offsets: dict[str, dict[str, int]] = field(default_factory=dict)  # by archive and key
    retimed: bool = False  # as in `Origin`
    notices: list[str] = field(default_factory=list)

    def format_rttm(self, meeting: str) -> list[str]:
        return format_rttm_lines(meeting, self.turns)

    def save(self, directory: Path) -> None:
        files = {path.name: get_file_state(path) for path in directory.iterdir()}
        turns = [(*turn, turn.confidence, turn.name_confidence) for turn in self.turns]
        (directory / RESULT_FILE).write_text(json.dumps({"files": files, **vars(self), "turns": turns}))

    @classmethod
    def load(cls, directory: Path) -> "TaskResult | None":
        """Return the result in `directory`, or None if it is incomplete or its files have changed."""
        try:
            values = json.loads((directory / RESULT_FILE).read_text())
        except (OSError, ValueError):
            return None
        if any(get_file_state(directory / name) != tuple(state) for name, state in values.pop("files").items()):
            return None
        turns = [RatedTurn.from_turn(Turn(*row[:3]), *row[3:]) for row in values["turns"]]
        name_confidences = values.pop("confidences", {})  # where 0.3.0 stored them
        turns = [RatedTurn.from_turn(turn, name_confidence=name_confidences.get(turn.speaker)) for turn in turns]
        return cls(**values | {"turns": turns})


class Stage(ABC):
    """A stage. Planning must not import numba, so a subclass imports its algorithms inside its methods."""

    name: ClassVar[str]
    keeps_results: ClassVar[bool] = True  # if False, cached results are deleted once merged, so a rerun recomputes them

    @classmethod
    @abstractmethod
    def execute(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        """Process one meeting, possibly in another process: fill in `result`, and write files into `directory`."""
