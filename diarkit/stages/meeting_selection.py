"""Find the meetings that a set of turns belongs to, in a data directory or in audio as `diarkit run` takes it."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from diarkit.audio.source import check_header
from diarkit.datadir import zoom
from diarkit.datadir.ids import sanitize_id
from diarkit.datadir.prepare import AUDIO_SUFFIXES, FFMPEG_AUDIO_SUFFIXES, VIDEO_SUFFIXES
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError, format_name_list
from diarkit.formats.datadir import LAYOUT_MICS, LAYOUT_TRACKS, Meeting
from diarkit.stages.label_sets import ANONYMOUS_ID, LabelSet, check_meeting_ids
from diarkit.stages.recordings import FILES, group_files

log = logging.getLogger(__name__)

MeetingSource = str | PathLike[str] | Sequence[str | PathLike[str]]


class MeetingSelection(NamedTuple):
    path: Path  # the first that was given
    data_dir: DataDir | None
    meetings: Mapping[str, Meeting]
    selected: dict[str, Meeting]

    def match_labels(self, labels: LabelSet, role: str) -> None:
        """Assign a plain list of turns to the only meeting. Raise InputError if no id of `labels` is a meeting here."""
        path, data_dir, meetings, _ = self
        labels.assign_anonymous_turns(meetings)
        if ANONYMOUS_ID in labels.annotations:
            if len(meetings) > 1:
                raise InputError(
                    f"a plain list is one recording, but {path} has {len(meetings)}; pass {{recording: list}}"
                )
            labels.annotations[next(iter(meetings))] = labels.annotations.pop(ANONYMOUS_ID)
        if labels.annotations and labels.annotations.keys().isdisjoint(meetings):
            key, annotation = next(iter(labels.annotations.items()))
            message = f"no id in the {role} is a meeting of {path}: it has {key!r}, not {min(meetings)!r}"
            if role == "hypothesis" and not data_dir and len(meetings) == 1:
                message += f"; if it is the same recording, add --meeting {key}"
            raise annotation.lines[0].make_error(message) if annotation.lines else InputError(message)
        extra_ids = sorted(labels.annotations.keys() - meetings.keys())
        if role == "hypothesis" and data_dir and extra_ids:
            log.warning("in the hypothesis but not in %s, so left out: %s", path, format_name_list(extra_ids))


def open_meetings(
    data: MeetingSource, hypothesis: LabelSet, meeting_ids: Sequence[str], layout: str = FILES
) -> MeetingSelection:
    """Open the meetings of `data`, and select `meeting_ids`, or all if none is given. See `group_files` on `layout`."""
    paths = [Path(data)] if isinstance(data, str | PathLike) else list(map(Path, data))
    if not paths:
        raise InputError("give a data directory, or one audio file or more")
    data_dir = data if isinstance(data, DataDir) else DataDir(paths[0]) if _is_data_dir(paths) else None
    if data_dir and layout != FILES:
        raise InputError(f"--{layout} is for audio files; a data directory defines its layout in its tables")
    meetings = data_dir.meetings if data_dir else _create_audio_meetings(paths, hypothesis, meeting_ids, layout)
    check_meeting_ids(meeting_ids, meetings, paths[0])
    selection = MeetingSelection(
        paths[0], data_dir, meetings, {key: meetings[key] for key in sorted(set(meeting_ids) or meetings)}
    )
    selection.match_labels(hypothesis, "hypothesis")
    return selection


def _list_audio_files(directory: Path) -> list[Path]:
    files = (file for file in directory.iterdir() if not file.name.startswith("."))
    return sorted(
        file for file in files if file.suffix.lower() in AUDIO_SUFFIXES | FFMPEG_AUDIO_SUFFIXES | VIDEO_SUFFIXES
    )


def _is_data_dir(paths: Sequence[Path]) -> bool:
    """Return whether `paths` is a single directory, other than one with audio and no wav.scp."""
    path = paths[0]
    if len(paths) > 1 or not path.is_dir():
        return False
    return (path / "wav.scp").exists() or not (_list_audio_files(path) or (path / zoom.TRACK_DIRECTORY).is_dir())


def _create_audio_meetings(
    paths: list[Path], hypothesis: LabelSet, meeting_ids: Sequence[str], layout: str
) -> dict[str, Meeting]:
    """Group audio files as meetings. A single one is named after its path, or else the first of `meeting_ids`.

    The latter supports a file that was renamed after it was diarized.
    """
    if layout == FILES and len(paths) == 1 and paths[0].is_dir():
        paths, layout = _infer_layout(paths[0], hypothesis)
    meetings = group_files(paths, layout)
    if len(meetings) > 1:
        return {key: Meeting(key, mics) for key, mics in meetings.items()}
    derived_id, mics = meetings.popitem()
    try:
        for entry in mics.values() if paths[0].is_file() or not paths[0].exists() else ():
            check_header(entry)
    except InputError as error:
        raise InputError(f"{paths[0]}: neither a data directory nor audio: {error}") from None
    fallback_id = meeting_ids[0] if meeting_ids else derived_id
    key = next((key for key in (paths[0].stem, derived_id) if key in hypothesis.annotations), fallback_id)
    return {key: Meeting(key, {key: mics[derived_id]} if layout == FILES else mics, tracks=layout == LAYOUT_TRACKS)}


def _infer_layout(directory: Path, hypothesis: LabelSet) -> tuple[list[Path], str]:
    """Return the paths and the layout of `directory`, inferred from the turns if no --mics or --tracks is given."""
    files = _list_audio_files(directory)
    stems = {sanitize_id(file.stem) for file in files}
    if (
        sanitize_id(directory.resolve().name) not in hypothesis.annotations
        and len(stems & hypothesis.annotations.keys()) > 1
    ):
        return files, FILES
    speakers = {turn.speaker for annotation in hypothesis.annotations.values() for turn in annotation.turns}
    return [directory], LAYOUT_TRACKS if (
        directory / zoom.TRACK_DIRECTORY
    ).is_dir() or speakers & stems else LAYOUT_MICS
