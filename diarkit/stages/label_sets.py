"""Load a reference or a hypothesis: an RTTM, an export, a directory of RTTMs, a data directory or Python lists."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from diarkit.audio.files import has_media_suffix
from diarkit.audio.source import open_entry, read_entry_duration
from diarkit.core.arguments import check_argument_types
from diarkit.core.lazy import lazy_property
from diarkit.datadir.reader import DataDir
from diarkit.datadir.tables import make_turn_id
from diarkit.errors import AudioError, FailedMeetings, InputError, format_name_list
from diarkit.formats.datadir import CONFIDENCE_TABLE, NAME_TABLE, UNFINISHED_MARKER, WORK_DIRECTORY, Meeting
from diarkit.formats.exports.reader import read_turns
from diarkit.formats.rttm import Annotation, read_rttm
from diarkit.stages.store import load_cached_results
from diarkit.timeline import SAMPLE_RATE, PyannoteAnnotation, RatedTurn, Region, Turn, copy_confidences, parse_region

LabelSource = (
    str
    | PathLike[str]
    | DataDir
    | Iterable[Turn]
    | Mapping[str, Iterable[Turn] | PyannoteAnnotation]
    | PyannoteAnnotation
)

ANONYMOUS_ID = ""  # the id of a plain list, until another input names it


@dataclass
class LabelSet:
    """The reference or the hypothesis of some recordings, with the data directory that it came from, if any."""

    annotations: dict[str, Annotation]
    data: DataDir | None = None
    unlabelled: Collection[str] = ()  # meetings without a reference, as opposed to silent ones

    @property
    def meetings(self) -> Mapping[str, Meeting]:
        return self.data.meetings if self.data else {}

    def assign_anonymous_turns(self, recording_ids: Collection[str]) -> None:
        """Assign turns from a file without ids to the recording in `recording_ids`, if there is exactly one."""
        if len(recording_ids) == 1 and len(self.annotations) == 1 and next(iter(self.annotations.values())).anonymous:
            self.annotations[next(iter(recording_ids))] = self.annotations.popitem()[1]

    @lazy_property
    def failed(self) -> dict[str, str]:
        return self.data.failed if self.data else {}

    @property
    def uem(self) -> dict[str, list[Region]]:
        return {name: meeting.uem for name, meeting in self.meetings.items() if meeting.uem is not None}

    @property
    def subdomains(self) -> dict[str, str]:
        return {name: meeting.subdomain for name, meeting in self.meetings.items() if meeting.subdomain}

    @property
    def durations(self) -> dict[str, float]:
        """The seconds of each single-recording meeting, from reco2dur."""
        table = self.data.table("reco2dur", 1) if self.data else None
        if not self.data or not table:
            return {}
        lines = {key: table[name] for key, name in _map_single_recordings(self.data).items() if name in table}
        return {key: line.parse_seconds(line.text, "duration") for key, line in lines.items()}


@dataclass
class AudioDurations:
    """The audio duration of each meeting, from a table or else from its only file.

    Several files may be concatenated or shifted in time, so only a stage can determine their meeting's duration.
    """

    seconds: dict[str, float]
    entries: dict[str, str]  # of wav.scp

    @classmethod
    def from_label_sets(cls, *label_sets: LabelSet | None) -> "AudioDurations":
        """Collect the durations and entries of `label_sets`. Later sets take precedence."""
        durations = cls({}, {})
        for labels in filter(None, label_sets):
            data = labels.data
            if data:
                durations.seconds |= labels.durations
                durations.entries |= {
                    key: data.recordings[name].text for key, name in _map_single_recordings(data).items()
                }
        return durations

    def get_duration_if_below(self, meeting: str, time: float) -> float | None:
        """Return the duration if it is known to be below `time`. A header may be wrong, so the audio is checked too."""
        entry = self.entries.get(meeting)
        if meeting not in self.seconds and entry and (read_entry_duration(entry) or math.inf) < time:
            with suppress(AudioError):
                self.seconds[meeting] = open_entry(meeting, entry).samples / SAMPLE_RATE
        return self.seconds[meeting] if self.seconds.get(meeting, math.inf) < time else None


def _map_single_recordings(data: DataDir) -> dict[str, str]:
    """Return the recording id of each meeting that has exactly one recording in wav.scp."""
    meetings = list(map(data.get_meeting_id, data.recordings))
    counts = Counter(meetings)
    return {key: name for key, name in zip(meetings, data.recordings, strict=True) if counts[key] == 1}


def list_label_files(path: Path, labels: LabelSet) -> list[Path]:
    """Return the files that `labels` were read from, which no output may overwrite."""
    return [path / "rttm", *labels.data.files] if labels.data else [path, *path.glob("*.rttm")]


def read_reference(source: LabelSource) -> LabelSet:
    loaded = _load_source(source)
    if not isinstance(loaded, DataDir):
        return LabelSet(loaded)
    if all(meeting.reference is None for meeting in loaded.meetings.values()):
        raise InputError(f"{loaded.path}: no reference here; give the reference RTTM, or a data directory that has it")
    references = {name: meeting.reference for name, meeting in loaded.meetings.items() if meeting.reference}
    return LabelSet(references, loaded, loaded.meetings.keys() - references.keys())


def read_hypothesis(
    source: LabelSource, allow_partial: bool = True, verb: str = "", meeting_ids: Collection[str] = ()
) -> LabelSet:
    """Load a hypothesis. The silent and failed meetings of a data directory have no turns.

    Args:
        allow_partial: whether to accept failed meetings instead of raising FailedMeetings.
        verb: the caller's action, such as "score", for that error's message.
        meeting_ids: if given, only failures of these meetings count.
    """
    loaded = _load_source(source)
    if not isinstance(loaded, DataDir):
        return LabelSet(loaded)
    failed = {name: reason for name, reason in loaded.failed.items() if not meeting_ids or name in meeting_ids}
    if failed and not allow_partial:
        raise FailedMeetings(failed, f"Run them again, or {verb} the other meetings with --allow-partial.")
    if not (loaded.path / "rttm").exists():
        raise InputError(f"{loaded.path}: no rttm here; give an RTTM, or a directory that `diarkit diarize` wrote")
    stages = {meeting.origin.stage for meeting in loaded.meetings.values() if not meeting.origin.is_diarized} - {""}
    if stages:
        raise InputError(f"{loaded.path}: `diarkit {min(stages)}` wrote this, so its rttm is no result; diarize it")
    empty_annotations = {name: Annotation() for name in loaded.meetings}
    annotations = read_rttm(loaded.path / "rttm")
    names = dict(loaded.table(NAME_TABLE).iter_pairs())
    confidences = dict(loaded.table(CONFIDENCE_TABLE, 1).iter_pairs())
    for key, annotation in annotations.items() if names or confidences else ():
        for index, turn in enumerate(annotation.turns):
            text = confidences.get(make_turn_id(key, turn))
            renamed = turn._replace(speaker=names.get(turn.speaker, turn.speaker))
            annotation.turns[index] = RatedTurn.from_turn(renamed, float(text) if text else None, turn.name_confidence)
    return LabelSet(empty_annotations | annotations, loaded)


def check_meeting_ids(requested_ids: Iterable[str], known_ids: Iterable[str], source: object) -> None:
    """Raise InputError, naming `source`, if an id given with `--meeting` is not among `known_ids`."""
    known_ids = sorted(known_ids)
    unknown_ids = set(requested_ids).difference(known_ids)
    if unknown_ids:
        raise InputError(
            f"{source}: no meeting {min(unknown_ids)!r} here; it has {format_name_list(known_ids) or 'none'}"
        )


def _load_source(source: LabelSource) -> DataDir | dict[str, Annotation]:
    if isinstance(source, DataDir):
        return source
    if isinstance(source, str | PathLike):
        return _load_path(Path(source))
    return {name: Annotation([_to_turn(turn) for turn in turns]) for name, turns in group_by_recording(source).items()}


def _load_path(path: Path) -> DataDir | dict[str, Annotation]:
    """Load a data directory, a directory of RTTMs or an annotation file. Raise InputError for audio or video."""
    if path.is_dir() and not (path / "wav.scp").exists() and any(path.glob("*.rttm")) and not _is_stage_output(path):
        return _read_rttm_directory(path)
    try:
        return DataDir(path) if path.is_dir() else read_turns(path)
    except InputError:
        if path.is_file() and has_media_suffix(path.name):
            raise InputError(f"{path}: a recording, where turns belong; `diarkit run` makes an RTTM of it") from None
        raise


def _is_stage_output(path: Path) -> bool:
    command_path = path / WORK_DIRECTORY / "command"
    return command_path.exists() and command_path.read_text().strip() != "run"


def _read_rttm_directory(path: Path) -> dict[str, Annotation]:
    """Read a directory as `run --out-dir` writes it. An empty file is a meeting without speech."""
    if (path / UNFINISHED_MARKER).exists():
        raise InputError(f"{path}: `diarkit run` has not finished here; let it end, or run it again")
    annotations: dict[str, Annotation] = {}
    sources: dict[str, Path] = {}
    for file in sorted(file for file in path.glob("*.rttm") if not file.name.startswith(".")):
        for key, annotation in (read_rttm(file) or {unquote(file.stem): Annotation()}).items():
            if sources.setdefault(key, file) != file:
                raise InputError(f"{sources[key]} and {file} both hold the turns of {key}; give the one that you mean")
            annotations[key] = annotation
    # The cached results preserve the confidences, and the spaces in speaker names.
    for key, result in load_cached_results(path):
        written = annotations.get(key)
        if written and [line.text for line in written.lines] == result.format_rttm(key):
            written.turns = result.turns
    return annotations


def group_by_recording(source: Any) -> Mapping[str, Iterable[Any]]:
    lists = (
        {str(name): items for name, items in source.items()} if isinstance(source, Mapping) else {ANONYMOUS_ID: source}
    )
    lists = {
        name: from_annotation(items) if isinstance(items, PyannoteAnnotation) else items
        for name, items in lists.items()
    }
    for items in lists.values():
        if isinstance(items, str | bytes) or not isinstance(items, Iterable):
            raise InputError(f"expected a path, a list, or a list for each recording, not {items!r}")
    return lists


@check_argument_types
def from_annotation(annotation: PyannoteAnnotation) -> list[Turn]:
    """Return the turns of a `pyannote.core.Annotation`, in time order."""
    return sorted(_to_turn((*segment, label)) for segment, _, label in annotation.itertracks(yield_label=True))


def _to_turn(turn: Any) -> Turn:
    try:
        start, end, speaker = turn
    except (TypeError, ValueError):
        raise InputError(f"a turn is (start, end, speaker), not {turn!r}") from None
    checked = Turn(*parse_region((start, end)), str(speaker))
    if checked.end == math.inf:
        raise InputError(f"the turn {turn!r} never ends")
    return copy_confidences(turn, checked) if isinstance(turn, Turn) else checked
