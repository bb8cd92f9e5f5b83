"""All tables of a data directory (Kaldi's, diarkit's and the user's), each with the type of its keys.

`fix`, `subset`, `split` and `combine` move lines without rewriting them. The digests in `meeting2origin` therefore
stay valid, and a later stage reuses the same results as before.
"""

import logging
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from fnmatch import fnmatchcase
from itertools import compress
from pathlib import Path

from diarkit.config.catalogue import STREAMS
from diarkit.datadir.tables import ID_SEPARATOR, TableLines
from diarkit.errors import format_name_list
from diarkit.formats.table import format_table_lines, is_strictly_ascending
from diarkit.formats.text import decode_text, read_bytes

log = logging.getLogger(__name__)


class KeyType(Enum):
    """The type of a table's keys. If a user's table matches several types equally well, the first is chosen."""

    MEETING = "meeting"
    RECORDING = "recording"
    MIC = "microphone"
    UTTERANCE = "utterance"
    SPEAKER = "speaker"
    OPAQUE = "no table"  # the file has no keys, and is copied whole


PATTERNS_BY_KEY_TYPE = {
    KeyType.MEETING: (
        "reco2num_spk",
        "meeting2*",
        *(f"{stream.archive}.scp" for stream in STREAMS.values() if stream.archive),
    ),
    KeyType.RECORDING: ("wav.scp", "reco2*"),
    KeyType.MIC: ("mics.scp", "mic2*"),
    KeyType.UTTERANCE: ("segments", "text", "feats.scp", "vad.scp", "utt2*"),
    KeyType.SPEAKER: ("cmvn.scp", "spk2*"),
    KeyType.OPAQUE: ("frame_shift", "glm", "*.conf"),
}
RTTM_PATTERNS = ("rttm", "*.rttm")
TIMED_PATTERNS = (*RTTM_PATTERNS, "uem", "*.uem", "stm", "*.stm")  # several lines for a meeting, and comments
IGNORED_PATTERNS = (".*", "*.ark", "*~", "*.bak", "*.old", "*.orig", "*.tmp")
# For these tables, an empty file and a missing file have different meanings.
KEEP_EMPTY_PATTERNS = ("wav.scp", "segments", "utt2spk", "spk2utt", "feats.scp", *RTTM_PATTERNS)


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def format_ids(names: Collection[str]) -> str:
    return format_name_list(sorted(names), 5)


@dataclass(frozen=True)
class KeyedTable:
    """The lines of one file, and the key of each."""

    key_type: KeyType
    keys: list[str]
    lines: list[str]
    unique: bool = True  # one line per key, sorted; otherwise the user's order is preserved
    comments: list[str] = field(default_factory=list)

    def to_mapping(self) -> dict[str, str]:
        return dict(zip(self.keys, map(str.lstrip, map(str.removeprefix, self.lines, self.keys)), strict=True))

    def select_keys(self, keys: Container[str]) -> "KeyedTable":
        mask = list(map(keys.__contains__, self.keys))
        return replace(self, keys=list(compress(self.keys, mask)), lines=list(compress(self.lines, mask)))

    def select_rows(self, row_indices: list[int]) -> "KeyedTable":
        return replace(
            self, keys=[self.keys[index] for index in row_indices], lines=[self.lines[index] for index in row_indices]
        )

    def sort_by_key(self) -> "KeyedTable":
        """Return the table sorted by key, with only the first line of each key."""
        if not self.unique or is_strictly_ascending(self.keys):
            return self
        lines = dict(zip(reversed(self.keys), reversed(self.lines), strict=True))
        keys = sorted(lines)
        return replace(self, keys=keys, lines=[lines[key] for key in keys])


class TableSet(dict[str, KeyedTable]):
    """Tables by file name."""

    @classmethod
    def from_directory(cls, path: Path) -> "TableSet":
        """Read the text files in `path`, without validating, sorting or filtering their lines."""
        tables = cls()
        user_files = {}
        for file in sorted(path.iterdir()):
            if not file.is_file() or matches_any(file.name, IGNORED_PATTERNS):
                continue
            with file.open("rb") as stream:
                if b"\0" in stream.read(4096):
                    log.warning("%s is not text, so it is not copied or changed", file)
                    continue
            text = decode_text(file, read_bytes(file), any_encoding=True)
            table = _parse_standard_table(file.name, text)
            if table:
                # Most tables have the same keys, and share one list.
                equal_key_lists = (other.keys for other in tables.values() if other.keys == table.keys)
                tables[file.name] = replace(table, keys=next(equal_key_lists, table.keys))
            else:
                user_files[file.name] = text
        ids = tables.collect_ids() if user_files else {}
        tables.update({name: _parse_user_table(name, text, ids) for name, text in user_files.items()})
        return tables

    def get_mapping(self, name: str) -> dict[str, str]:
        return self[name].to_mapping() if name in self else {}

    def set_mapping(self, name: str, table: Mapping[str, object]) -> None:
        key_type = next(key_type for key_type, patterns in PATTERNS_BY_KEY_TYPE.items() if matches_any(name, patterns))
        self[name] = KeyedTable(key_type, sorted(table), format_table_lines(table))

    def sort_tables(self) -> None:
        self.update({name: table.sort_by_key() for name, table in self.items()})

    def filter_keys(self, key_type: KeyType, keys: Container[str]) -> None:
        self.update({name: table.select_keys(keys) for name, table in self.items() if table.key_type is key_type})

    def collect_ids(self) -> dict[KeyType, set[str]]:
        """Return the ids of each key type that occur in any table."""
        ids: dict[KeyType, set[str]] = {key_type: set() for key_type in KeyType if key_type is not KeyType.OPAQUE}
        for table in self.values():
            ids.get(table.key_type, set()).update(table.keys)
        ids[KeyType.MEETING].update(self.map_recordings_to_meetings().values())
        ids[KeyType.SPEAKER].update(self.get_mapping("utt2spk").values())
        return ids

    def map_recordings_to_meetings(self) -> dict[str, str]:
        """Return the meeting id of each recording in wav.scp."""
        reco2meeting = self.get_mapping("reco2meeting")
        return {recording: reco2meeting.get(recording, recording) for recording in self["wav.scp"].keys}

    def map_utterances_to_recordings(self) -> dict[str, str]:
        """Return the recording id of each utterance."""
        if "segments" not in self:
            return {recording: recording for recording in self["wav.scp"].keys}
        segments = self["segments"]
        return dict(zip(segments.keys, [line.split(None, 2)[1] for line in segments.lines], strict=True))

    def map_ids_to_meetings(self, meetings: Iterable[str]) -> dict[KeyType, dict[str, str]]:
        """Return the meeting of each id, by key type. Speakers are omitted, since they may be in several meetings."""
        recordings = self.map_recordings_to_meetings()
        mics = self.get_mapping("mic2meeting")
        identity = {key: key for key in meetings}
        reco2file = self.get_mapping("reco2file_and_channel")  # the keys of Kaldi's stm and ctm
        files = {text.split()[0]: recordings[key] for key, text in reco2file.items() if text and key in recordings}
        return {
            KeyType.MEETING: files | mics | recordings | identity,
            KeyType.RECORDING: identity | mics | recordings,
            KeyType.MIC: mics,
            KeyType.UTTERANCE: {
                key: recordings[recording] for key, recording in self.map_utterances_to_recordings().items()
            },
        }

    def split_by_meetings(self, groups: list[list[str]]) -> list["TableSet"]:
        """Return one table set for each group of meeting ids, in one pass over the lines."""
        group_by_meeting = {meeting: index for index, group in enumerate(groups) for meeting in group}
        group_indices = {
            key_type: {
                key: group_by_meeting[meeting] for key, meeting in meeting_by_key.items() if meeting in group_by_meeting
            }
            for key_type, meeting_by_key in self.map_ids_to_meetings(group_by_meeting).items()
        }
        parts = [TableSet() for _ in groups]
        # Tables that share their key list are partitioned once.
        partitions: dict[tuple[KeyType, int], list[list[int]]] = {}
        for name, table in self.items():
            if table.key_type in group_indices:
                cache_key = (table.key_type, id(table.keys))
                if cache_key not in partitions:
                    partitions[cache_key] = _partition_rows(
                        map(group_indices[table.key_type].get, table.keys), len(groups)
                    )
                for part, rows in zip(parts, partitions[cache_key], strict=True):
                    part[name] = table.select_rows(rows)
        shared_tables = {name: table for name, table in self.items() if table.key_type not in group_indices}
        for part in parts:
            part.update(shared_tables)
            part.filter_keys(KeyType.SPEAKER, set(part.get_mapping("utt2spk").values()))
        return parts

    def to_lines(self) -> TableLines:
        """Return the lines to write, by file name. Empty tables are omitted, unless an empty file is significant."""
        return {
            name: table.comments + table.lines
            for name, table in self.items()
            if table.lines or table.key_type is KeyType.OPAQUE or matches_any(name, KEEP_EMPTY_PATTERNS)
        }


def _partition_rows(group_indices: Iterable[int | None], group_count: int) -> list[list[int]]:
    """Return the row indices of each group, given the group index (or None) of each row."""
    rows: list[list[int]] = [[] for _ in range(group_count)]
    for row, group_index in enumerate(group_indices):
        if group_index is not None:
            rows[group_index].append(row)
    return rows


def _parse_opaque_file(text: str) -> KeyedTable:
    return KeyedTable(KeyType.OPAQUE, [], text.removesuffix("\n").split("\n") if text else [], unique=False)


def _parse_keyed_table(key_type: KeyType, text: str, unique: bool) -> KeyedTable:
    lines = list(filter(None, map(str.strip, text.split("\n"))))
    comments = [] if unique else [line for line in lines if line.startswith((";", "#"))]
    if comments:
        lines = [line for line in lines if not line.startswith((";", "#"))]
    return KeyedTable(key_type, [line.split(None, 1)[0] for line in lines], lines, unique, comments)


def _parse_standard_table(name: str, text: str) -> KeyedTable | None:
    if matches_any(name, TIMED_PATTERNS):
        table = _parse_keyed_table(KeyType.MEETING, text, unique=False)
        if matches_any(name, RTTM_PATTERNS):
            return replace(table, keys=[(*line.split(None, 2), "")[1] for line in table.lines])
        return table
    for key_type, patterns in PATTERNS_BY_KEY_TYPE.items():
        if matches_any(name, patterns):
            if key_type is KeyType.OPAQUE:
                return _parse_opaque_file(text)
            return _parse_keyed_table(key_type, text, unique=True)
    return None


def _parse_user_table(name: str, text: str, ids: Mapping[KeyType, set[str]]) -> KeyedTable:
    """Infer the key type of a user's file. Most lines must start with ids of one type; for an scp, any line."""
    is_scp = name.endswith(".scp")
    table = _parse_keyed_table(KeyType.OPAQUE, text, unique=is_scp)
    match_counts = {key_type: sum(map(known_ids.__contains__, table.keys)) for key_type, known_ids in ids.items()}
    key_type = max(match_counts, key=match_counts.__getitem__)
    if match_counts[key_type] > (0 if is_scp else len(table.keys) / 2) or (is_scp and not table.keys):
        return replace(table, key_type=key_type)
    meetings = [key.rpartition(ID_SEPARATOR)[0] for key in table.keys]  # xvector.scp is keyed by subsegment
    if is_scp and ids[KeyType.MEETING].intersection(meetings):
        return replace(table, key_type=KeyType.MEETING, keys=meetings, unique=False)
    return _parse_opaque_file(text)
