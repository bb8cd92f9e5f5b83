"""NIST's index and reference files.

The tokens of a file's name give its task, set, subdomain and condition, as in
`expt_05s_spkrul_eval05s_eng_confmtg_sdm_1.uem` or `eval04s.040511.mdm.rttm`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Generic, TypeVar

from corpora.files import Tree
from diarkit.errors import InputError
from diarkit.formats.rttm import Annotation, read_rttm
from diarkit.formats.text import read_lines
from diarkit.formats.uem import UemEntry, read_uem

CONDITIONS = {"sdm": "SDM", "mdm": "MDM", "msla": "MSLA", "adm": "ADM"}
SUBDOMAINS = {"confmtg": "conference", "lectmtg": "lecture", "cbreak": "coffee"}
SETS = {
    "dev04s": "dev04s", "eval04s": "rt04s", "eval05s": "rt05s", "eval06s": "rt06s", "eval07": "rt07", "eval07s": "rt07",
    "rt04s": "rt04s", "rt05s": "rt05s", "rt06s": "rt06s", "rt07": "rt07", "rt07s": "rt07",
}  # fmt: skip
OTHER_TASK_PATTERN = re.compile(r"(stt|sastt|sad|sloc)(ul|\d+x)?|ihm|ipm|mm3a|mbf")
AUDIO_NAME_PATTERN = re.compile(r"(?P<meeting>.+?)(_(?P<mic>[a-z]+\d*)_NONE)?(\.(sph|wav|flac))?", re.IGNORECASE)

Value = TypeVar("Value")


def parse_recording_id(recording_id: str) -> tuple[str, str | None]:
    """Return the meeting and the microphone in `recording_id`, which may be the path of an audio file."""
    match = AUDIO_NAME_PATTERN.fullmatch(PurePosixPath(recording_id).name)
    return (match["meeting"], match["mic"]) if match else (recording_id, None)


def _tokenize_filename(path: Path) -> list[str]:
    return re.split(r"[^a-z0-9]+", path.name.lower())


def _look_up_token(path: Path, values_by_token: Mapping[str, str]) -> str | None:
    return next((value for token, value in values_by_token.items() if token in _tokenize_filename(path)), None)


@dataclass(frozen=True)
class IndexRecord(Generic[Value]):
    """The content of one file for one recording id."""

    path: Path
    recording_id: str
    value: Value

    @property
    def condition(self) -> str | None:
        return _look_up_token(self.path, CONDITIONS) or CONDITIONS.get(self.path.parent.name.lower())

    @property
    def set(self) -> str | None:
        return _look_up_token(self.path, SETS)

    @property
    def subdomain(self) -> str | None:
        return _look_up_token(self.path, SUBDOMAINS)


class IndexRecords(Generic[Value]):
    """The records of all diarization files that end in `suffix`, from the first of `trees` that has any.

    Two records agree if `comparison_key` gives equal results for their values.
    """

    def __init__(
        self,
        trees: list[Tree],
        suffix: str,
        read_file: Callable[[Path], Mapping[str, Value]],
        comparison_key: Callable[[Value], object],
    ) -> None:
        self._comparison_key = comparison_key
        self.by_meeting: dict[str, list[IndexRecord[Value]]] = defaultdict(list)
        path_lists = (list(_find_diarization_files(tree, suffix)) for tree in trees)
        for path in next(filter(None, path_lists), []):
            for recording_id, value in read_file(path).items():
                self.by_meeting[parse_recording_id(recording_id)[0]].append(IndexRecord(path, recording_id, value))

    def get_records(self, meeting_id: str, *conditions: str | None) -> list[IndexRecord[Value]]:
        """Return the meeting's records for the first of `conditions` that has any."""
        records = self.by_meeting.get(meeting_id, [])
        record_lists = ([record for record in records if record.condition == name] for name in conditions)
        return next(filter(None, record_lists), [])

    def get_value(self, meeting_id: str, *conditions: str | None) -> Value | None:
        """Return the value of those records, which a release repeats in several files. Raise if they disagree."""
        records = self.get_records(meeting_id, *conditions)
        if not records:
            return None
        first, *others = records
        for other in others:
            if self._comparison_key(other.value) != self._comparison_key(first.value):
                raise InputError(
                    f"{first.path} ({first.recording_id}) and {other.path} ({other.recording_id}) disagree; "
                    "put the files to use in a directory, and give it as --annotations"
                )
        return first.value


def _find_diarization_files(tree: Tree, suffix: str) -> Iterator[Path]:
    for path in tree.find_by_suffix(suffix):
        directory_names = (name.lower() for name in path.relative_to(tree.root).parts[:-1])
        if not any(map(OTHER_TASK_PATTERN.fullmatch, [*directory_names, *_tokenize_filename(path)])):
            yield path


def read_audio_list(path: Path) -> dict[str, list[str]]:
    """Read lines of `<meeting> <file> ...`: the files that a condition may use."""
    filenames: dict[str, list[str]] = defaultdict(list)
    for line in read_lines(path, comments=(";", "#")):
        meeting_id, *names = line.text.split()
        if not names:
            raise line.make_error("expected a meeting, and then its audio files")
        filenames[meeting_id] += names
    return filenames


class NistIndex:
    def __init__(self, trees: list[Tree]) -> None:
        self.audio_lists: IndexRecords[list[str]] = IndexRecords(trees, "audiolist.txt", read_audio_list, sorted)
        self.excerpts: IndexRecords[UemEntry] = IndexRecords(trees, ".uem", read_uem, lambda excerpt: excerpt.regions)
        self.references: IndexRecords[Annotation] = IndexRecords(
            trees, ".rttm", read_rttm, lambda reference: sorted(reference.turns)
        )
