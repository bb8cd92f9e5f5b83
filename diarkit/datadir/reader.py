"""Read a Kaldi data directory as meetings. docs/data.md describes the tables."""

import math
import operator
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from diarkit.audio.files import get_file_state
from diarkit.core.arguments import check_argument_types
from diarkit.core.lazy import lazy_property
from diarkit.core.limits import MAX_SECONDS
from diarkit.errors import InputError
from diarkit.formats.datadir import (
    LAYOUT_MICS,
    LAYOUT_TRACKS,
    STAGING_DIRECTORY,
    STATUS_FAILED,
    STATUS_NO_SPEECH,
    STATUS_OK,
    UNFINISHED_MARKER,
    Meeting,
    Utterance,
)
from diarkit.formats.origin import Origin, compute_speech_digest
from diarkit.formats.rttm import Annotation, read_rttm
from diarkit.formats.table import KaldiTable, check_keys, read_table
from diarkit.formats.text import Line
from diarkit.formats.uem import read_uem
from diarkit.timeline import Region

OPEN_END_PATTERN = re.compile(r"-1(\.0*)?")
TURN_ID_PATTERN = re.compile(r"--spk\d\d+--\d{8}-\d{8}")  # how `diarize` names an utterance
TRACK_TURN_PATTERN = re.compile(r"--.+--\d{8}-\d{8}")  # the suffix of the meeting id, for named speakers
SIDE_TABLE_PREFIXES = ("meeting2", "mic2meeting", "mics.scp", "reco2num_spk")  # of tables keyed by meeting or mic


class SegmentColumns(NamedTuple):
    """All the utterances of a directory, as columns."""

    ids: list[str]
    recordings: list[str]
    starts: list[float]
    ends: list[float]


class DataDir:
    """A data directory, read and checked: `meetings` by id, in sorted order.

    `meeting_metadata` holds the same meetings before their utterances are assigned to them, which is the slowest
    step of reading; until then the utterances are only in `segments`.
    """

    @check_argument_types
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._file_states: dict[str, object] = {}
        self._has_table("wav.scp")
        check_is_data_dir(self.path)
        self.has_segments = self._has_table("segments")
        self._meetings: dict[str, Meeting] = {}
        self._meeting_by_recording: dict[str, Meeting] = {}
        self.recordings = self._read_recordings()
        self.utterances = self.table("segments") if self.has_segments else self.recordings
        self.segments = self._read_segments()
        self._read_side_tables()
        # Whether `rttm` is a result, which is never a reference: beside one, the reference is `ref.rttm`.
        self.is_diarized = self._has_table("ref.rttm") or any(
            meeting.origin.is_diarized for meeting in self._meetings.values()
        )
        self._read_labels()
        self.check_unchanged()
        self.meeting_metadata = {key: meeting for key, meeting in sorted(self._meetings.items()) if meeting.mics}
        if not self.meeting_metadata:
            raise InputError(f"{self.path / 'wav.scp'}:1: the table is empty; list one recording a line")

    @lazy_property
    def meetings(self) -> dict[str, Meeting]:
        for utterance in map(Utterance, *self.segments):
            self._meeting_by_recording[utterance.recording].utterances.append(utterance)
        for meeting in self.meeting_metadata.values():
            # Kaldi's scripts copy a result's turns without the side tables. They must not count as given speech.
            are_turns = meeting.utterances and all(map(_is_diarized_turn, meeting.utterances))
            if are_turns and self.has_segments and not meeting.origin.stage:
                meeting.origin = Origin("diarize")
        return self.meeting_metadata

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"DataDir({str(self.path)!r})"

    @property
    def failed(self) -> dict[str, str]:
        """The failure reason of each meeting that failed in an earlier stage."""
        return {
            key: meeting.reason for key, meeting in self.meeting_metadata.items() if meeting.status == STATUS_FAILED
        }

    @property
    def files(self) -> list[Path]:
        """The tables that have been read."""
        return [self.path / name for name, state in self._file_states.items() if state]

    def check_unchanged(self) -> None:
        """Raise InputError if a table has changed since it was read, since the tables may then be inconsistent."""
        check_is_data_dir(self.path)
        for name, state in self._file_states.items():
            if get_file_state(self.path / name) != state:
                raise InputError(f"{self.path / name} changed while it was being read; run again")

    def get_meeting_id(self, recording: str) -> str:
        return self._meeting_by_recording[recording].id

    def table(self, name: str, fields: int | None = None, free_text: bool = False) -> KaldiTable:
        """Read the table `name`; it is empty if the file does not exist.

        Args:
            fields: the required number of fields after the key, if any.
            free_text: whether the values are free text, as in `text`.
        """
        if not self._has_table(name):
            return KaldiTable.empty(self.path / name)
        path = self.path / name
        table = read_table(path, fields, free_text)
        # A stage that found no speech leaves Kaldi's tables empty, but never the side tables.
        if not table and (name.startswith(SIDE_TABLE_PREFIXES) or not (self.path / "meeting2status").exists()):
            raise InputError(f"{path}:1: the table is empty; fill it, or remove the file")
        return table

    def read_utterance_table(self, name: str, fields: int | None = None, free_text: bool = False) -> KaldiTable:
        """Read a table whose keys must all be utterances of this directory."""
        table = self.table(name, fields, free_text)
        check_ids(table, self.utterances, f"an utterance of {self.utterances.path.name}")
        return table

    def _has_table(self, name: str) -> bool:
        self._file_states.setdefault(name, get_file_state(self.path / name))
        return (self.path / name).exists()

    def _get_or_create_meeting(self, key: str) -> Meeting:
        if key not in self._meetings:
            self._meetings[key] = Meeting(key)
        return self._meetings[key]

    def _read_recordings(self) -> KaldiTable:
        recordings = self.table("wav.scp")
        reco2meeting = self.table("reco2meeting", 1)
        if (self.path / "reco2meeting").exists():
            check_keys(recordings, reco2meeting, "in reco2meeting", "give its meeting there")
        check_ids(reco2meeting, recordings, "a recording of wav.scp")
        for (recording, entry), key in zip(recordings.iter_pairs(), reco2meeting.texts or recordings.ids, strict=True):
            meeting = self._meeting_by_recording[recording] = self._get_or_create_meeting(key)
            meeting.mics[recording] = entry
        return recordings

    def _read_segments(self) -> SegmentColumns:
        table = self.utterances
        if not self.has_segments:
            return SegmentColumns(table.ids, table.ids, [0.0] * len(table), [math.inf] * len(table))
        if self._meeting_by_recording and not table:
            raise InputError(f"{table.path}:1: the table is empty; remove it to have speech detected")
        segments = _parse_segments(table)
        unknown = set(segments.recordings).difference(self._meeting_by_recording)
        if unknown:
            index = next(index for index, recording in enumerate(segments.recordings) if recording in unknown)
            advice = _suggest_remedy(segments.recordings, self._meeting_by_recording)
            raise table.get_line(index).make_error(
                f"{segments.recordings[index]!r} is not a recording of wav.scp; {advice}"
            )
        return segments

    def _read_side_tables(self) -> None:
        """Restore what Kaldi's tables cannot hold: the original microphones, and meetings without utterances."""
        mic_entries = self.table("mics.scp")
        mic2meeting = self.table("mic2meeting", 1)
        check_keys(mic2meeting, mic_entries, "a recording of mics.scp")
        original_mics: dict[str, dict[str, str]] = {}
        for recording, line in mic2meeting.items():
            original_mics.setdefault(line.text, {})[recording] = mic_entries[recording].text
        statuses = self.table("meeting2status")
        origins = self.table("meeting2origin")
        check_keys(statuses, original_mics, "a meeting of mic2meeting")
        check_keys(statuses, origins, "a meeting of meeting2origin")
        for key, line in self.table("meeting2slivers").items():
            self._get_or_create_meeting(key).slivers = _parse_regions(line)
        for key, line in statuses.items():
            meeting = self._get_or_create_meeting(key)
            origin = meeting.origin = Origin.from_line(origins[key])
            meeting.status, _, meeting.reason = line.text.replace("\t", " ").partition(" ")
            if meeting.status not in (STATUS_OK, STATUS_NO_SPEECH, STATUS_FAILED):
                raise line.make_error(
                    f"the status must be {STATUS_OK}, {STATUS_NO_SPEECH} or {STATUS_FAILED}; got {meeting.status!r}"
                )
            # An entry of wav.scp that the user has changed or removed since stays changed or removed.
            if not meeting.mics:
                meeting.mics = original_mics[key] if is_side_table_only(meeting.status, origin) else {}
            elif list(meeting.mics.values()) == [origin.wav]:
                meeting.mics = original_mics[key]
            elif not origin.stage:  # add the recordings without utterances, which Kaldi forbids in wav.scp
                meeting.mics = dict(sorted((original_mics[key] | meeting.mics).items()))

    def _read_labels(self) -> None:
        description = "a meeting here (see wav.scp and reco2meeting)"
        speaker_counts = self.table("reco2num_spk", 1)
        subdomains = self.table("meeting2subdomain", 1)
        excerpts = read_uem(self.path / "uem") if self._has_table("uem") else {}
        references = self._read_reference()
        first_lines = {key: annotation.lines[0] for key, annotation in (references or {}).items()}
        uem_lines = {key: excerpt.line for key, excerpt in excerpts.items()}
        layouts = self.table("meeting2layout", 1)
        unlabelled = self.table("meeting2unlabelled")
        for table in speaker_counts, subdomains, layouts, unlabelled, first_lines, uem_lines:
            check_ids(table, self._meetings, description)
        for key, meeting in self._meetings.items():
            meeting.num_speakers = _parse_speaker_count(speaker_counts[key]) if key in speaker_counts else None
            meeting.subdomain = subdomains[key].text if key in subdomains else None
            meeting.tracks = key in layouts and _parse_layout(layouts[key]) == LAYOUT_TRACKS
            meeting.uem = excerpts[key].regions if key in excerpts else None
            if references is not None:
                meeting.reference = references.get(key, None if key in unlabelled else Annotation())

    def _read_reference(self) -> dict[str, Annotation] | None:
        name = "ref.rttm" if self.is_diarized else "rttm"
        return read_rttm(self.path / name) if self._has_table(name) else None


def check_ids(table: Mapping[str, Line], known_ids: Container[str], description: str) -> None:
    """Raise InputError if a key of `table` is not in `known_ids`. `description` says what a valid id is."""
    check_keys(table, known_ids, description, _suggest_remedy(table, known_ids))


def _suggest_remedy(ids: Iterable[str], known_ids: Container[str]) -> str:
    """Suggest `diarkit fix` only if some id is valid: it drops lines, and would otherwise empty the table."""
    if any(key in known_ids for key in ids):
        return "correct the id, or have `diarkit fix` drop such lines"
    return "no id in this table matches, so correct them, or remove the file"


def check_is_data_dir(path: Path) -> None:
    if (path / UNFINISHED_MARKER).exists():
        raise InputError(f"{path}: the stage that writes it has not finished; run that stage again")
    if (path / STAGING_DIRECTORY).exists():
        raise InputError(f"{path}: `diarkit fix` has not finished here; run it again")
    if not (path / "wav.scp").is_file():
        raise InputError(f"{path}: no wav.scp, so not a data directory; `diarkit prepare` makes one")


def is_side_table_only(status: str, origin: Origin) -> bool:
    """Return whether a meeting was only ever in the side tables, so that the user did not remove it from wav.scp."""
    return status != STATUS_OK or origin.segments == compute_speech_digest([])


def _is_diarized_turn(utterance: Utterance) -> bool:
    suffix = utterance.id.removeprefix(utterance.recording)
    return bool(
        TURN_ID_PATTERN.search(utterance.id) or (suffix != utterance.id and TRACK_TURN_PATTERN.fullmatch(suffix))
    )


def _parse_segments(table: KaldiTable) -> SegmentColumns:
    """Parse whole columns if all lines are regular; otherwise parse line by line, which locates any error."""
    if table.is_split_by_field and len(table.columns) in (4, 5):
        with suppress(ValueError):
            starts, ends = (list(map(float, column)) for column in table.columns[2:4])
            if min(starts) >= 0 and all(map(operator.le, starts, ends)) and max(ends) <= MAX_SECONDS:
                return SegmentColumns(table.ids, table.columns[1], starts, ends)
    parsed = [parse_segment(key, table.get_line(index)) for index, key in enumerate(table.ids)]
    return SegmentColumns(
        table.ids,
        [segment.recording for segment in parsed],
        [segment.start for segment in parsed],
        [segment.end for segment in parsed],
    )


def parse_segment(key: str, line: Line) -> Utterance:
    """Parse a line of `segments`. An end of -1 is the end of the recording. A fifth field, the channel, is ignored."""
    fields = line.text.split()
    if not 3 <= len(fields) <= 4:
        raise line.make_error(f"expected 4 fields (utterance, recording, start, end), found {len(fields) + 1}")
    start = line.parse_seconds(fields[1], "start")
    end = math.inf if OPEN_END_PATTERN.fullmatch(fields[2]) else line.parse_seconds(fields[2], "end")
    if end < start:
        raise line.make_error(f"the segment ends at {fields[2]}, before its start at {fields[1]}")
    return Utterance(key, fields[0], start, end)


def _parse_regions(line: Line) -> list[Region]:
    times = [line.parse_seconds(time, "time") for time in line.text.split()]
    if len(times) % 2:
        raise line.make_error("expected pairs of a start and an end")
    return list(zip(times[::2], times[1::2], strict=True))


def _parse_layout(line: Line) -> str:
    if line.text not in (LAYOUT_MICS, LAYOUT_TRACKS):
        raise line.make_error(f"the layout must be {LAYOUT_MICS} or {LAYOUT_TRACKS}; got {line.text!r}")
    return line.text


def _parse_speaker_count(line: Line) -> int:
    if not line.text.isdecimal() or len(line.text) > 9 or int(line.text) < 1:
        raise line.make_error(f"the number of speakers must be a whole number from 1 up, not {line.text[:40]!r}")
    return int(line.text)
