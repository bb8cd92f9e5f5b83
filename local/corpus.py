"""The output of corpus preparation: one data directory for each set and microphone condition, and a list of them."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from console import parse_names

from diarkit.datadir.output_directory import lock_output_directory
from diarkit.datadir.tables import TableLines, build_label_tables, build_speaker_tables
from diarkit.errors import InputError
from diarkit.formats.datadir import WORK_DIRECTORY, Meeting
from diarkit.formats.table import format_table_lines, read_table
from diarkit.formats.text import read_lines, write_lines

PART_LIST_FILENAME = "datadirs"  # in data/: the directories of the last preparation
NOTES_FILENAME = "meeting2note"  # in a data directory: notes for the results table, such as why a meeting is excluded
TRAIN_SET = "train"  # prepared and diarized only on request
CONFERENCE = "conference"
LECTURE = "lecture"
COFFEE = "coffee"
SUBDOMAINS = CONFERENCE, LECTURE, COFFEE  # of NIST's RT evaluations

MeetingNotes = dict[str, str]


@dataclass(frozen=True)
class Part:
    """A set in one microphone condition. Its data directory stores the fields in the table `part`."""

    set: str
    condition: str
    audio: str  # "real" or "simulated"

    @property
    def name(self) -> str:
        return f"{self.set}_{self.condition}"

    @classmethod
    def from_data_dir(cls, path: Path) -> "Part":
        table = read_table(path / "part", 1)
        names = [field.name for field in fields(cls)]
        if set(table) != set(names):
            raise InputError(f"{path / 'part'}: expected one line each for {', '.join(names)}")
        return cls(**{name: table[name].text for name in names})


def write_data_dir(path: Path, meetings: list[Meeting], extra_tables: TableLines | None = None) -> None:
    """Write a data directory with a wav.scp line for each microphone. Conflicting user files move to `.backup/`."""
    entries = {recording: entry for meeting in meetings for recording, entry in meeting.mics.items()}
    tables = {
        "wav.scp": format_table_lines(entries),
        "reco2meeting": format_table_lines(
            {recording: meeting.id for meeting in meetings for recording in meeting.mics}
        ),
        **build_speaker_tables({recording: recording for recording in entries}),
        **build_label_tables(meetings, "rttm"),
        **{name: lines for name, lines in (extra_tables or {}).items() if lines},
    }
    (path / WORK_DIRECTORY).mkdir(
        parents=True, exist_ok=True
    )  # so that a directory with existing tables is not rejected
    with lock_output_directory(path, "prepare") as output:
        output.publish_tables(tables)


def write_parts(
    root: Path, parts: Mapping[Part, list[Meeting]], notes: Mapping[Part, MeetingNotes] | None = None
) -> None:
    for part, meetings in parts.items():
        note_lines = format_table_lines((notes or {}).get(part, {}))
        write_data_dir(
            root / part.name, meetings, {"part": format_table_lines(asdict(part)), NOTES_FILENAME: note_lines}
        )
    write_lines(root / PART_LIST_FILENAME, [part.name for part in parts])


def read_notes(data_path: Path) -> MeetingNotes:
    path = data_path / NOTES_FILENAME
    return {meeting_id: line.text for meeting_id, line in read_table(path).items()} if path.exists() else {}


def read_parts(root: Path) -> dict[Path, Part]:
    list_path = root / PART_LIST_FILENAME
    if not list_path.is_file():
        raise InputError(f"{list_path} is missing; run the preparation stage first")
    return {root / line.text: Part.from_data_dir(root / line.text) for line in read_lines(list_path)}


def select_parts(root: Path, sets: str, conditions: str) -> dict[Path, Part]:
    """Return the prepared directories of `sets` and `conditions`. An empty string selects all."""
    parts = read_parts(root)
    selected = filter_parts(parts.values(), sets, conditions)
    return {path: part for path, part in parts.items() if part in selected}


def filter_parts(parts: Collection[Part], sets: str, conditions: str) -> list[Part]:
    set_names = parse_names(sets, dict.fromkeys(part.set for part in parts), "set")
    condition_names = parse_names(conditions, dict.fromkeys(part.condition for part in parts), "condition")
    selected = [part for part in parts if part.set in set_names and part.condition in condition_names]
    if not selected:
        available = " ".join(part.name for part in parts)
        raise InputError(f"none of the sets {sets!r} has one of the conditions {conditions!r}; there are: {available}")
    return selected
