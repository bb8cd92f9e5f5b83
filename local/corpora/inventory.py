"""Checking a corpus against its expected contents, and writing data directories. Every missing meeting is reported."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from console import parse_names, print_message
from corpus import TRAIN_SET, MeetingNotes, Part, write_parts
from typer import Argument, Option

from corpora.decoders import build_wav_scp_entry, require_decoders
from corpora.files import Tree
from diarkit.datadir.ids import make_distinct_ids
from diarkit.datadir.tables import ID_SEPARATOR
from diarkit.errors import InputError, format_name_list
from diarkit.formats.datadir import Meeting

MAX_NAMES_PER_MESSAGE = 5

CorpusArgument = Annotated[Path, Argument(help="The directory that contains the corpus, at any depth.")]
DataArgument = Annotated[Path, Argument(help="Output directory: one data directory for each <set>_<condition>.")]
AnnotationsOption = Annotated[Path | None, Option(help="The directory of the annotations, if they are not in CORPUS.")]
SetsOption = Annotated[str, Option(help=f"Set names, in quotes; by default all that have audio, except {TRAIN_SET}.")]
MoreSetsOption = Annotated[str, Option(help="Sets that a later stage needs, in addition to --sets.")]
ConditionsOption = Annotated[str, Option(help="Condition names, in quotes; by default all that have audio.")]
AllowMissingOption = Annotated[bool, Option(help="Continue without missing files; the results table reports them.")]


@dataclass
class Expected:
    """A meeting in one microphone condition, with the files that the corpus should have for it."""

    meeting: Meeting  # with its labels, but no microphones yet
    audio: dict[str, Path | None]  # by the name that was searched for; None if it was not found
    channel: int | None = None  # the channel to extract from a multichannel file
    missing_annotations: list[str] = field(default_factory=list)
    exclusion_reason: str = ""  # set if the meeting is excluded through no fault of this copy of the corpus
    note: str = ""

    @property
    def audio_paths(self) -> list[Path]:
        return [path for path in self.audio.values() if path]

    @property
    def missing_files(self) -> list[str]:
        if self.exclusion_reason:
            return []
        return [name for name, path in self.audio.items() if not path] + self.missing_annotations

    @property
    def is_usable(self) -> bool:
        return bool(self.audio_paths) and not self.missing_annotations and not self.exclusion_reason

    @property
    def table_note(self) -> str:
        """The meeting's note in the results table, or an empty string."""
        if not self.is_usable:
            missing = format_name_list(self.missing_annotations, MAX_NAMES_PER_MESSAGE) if self.audio_paths else "audio"
            return f"left out: {self.exclusion_reason or f'found no {missing}'}"
        mic_note = f"only {len(self.audio_paths)} of {len(self.audio)} microphones" if self.missing_files else ""
        return "; ".join(filter(None, [mic_note, self.note]))

    def build_meeting(self) -> Meeting:
        """Return the meeting with a recording for each audio file that was found."""
        meeting_id = self.meeting.id
        paths = self.audio_paths
        mic_ids = (mic_id.removeprefix(meeting_id).lstrip("._") for mic_id in make_distinct_ids(paths))
        recording_ids = (
            [f"{meeting_id}{ID_SEPARATOR}{mic_id}" for mic_id in mic_ids] if len(paths) > 1 else [meeting_id]
        )
        entries = (build_wav_scp_entry(path, self.channel) for path in paths)
        return replace(self.meeting, mics=dict(zip(recording_ids, entries, strict=True)))


ExpectedByPart = dict[Part, list[Expected]]


@dataclass(frozen=True)
class PartRequest:
    """The user's options. Named sets and conditions must have audio; by default, all that have audio are prepared."""

    sets: str = ""
    conditions: str = ""
    more_sets: str = ""
    allow_missing: bool = False

    def list_parts(self, sets: Collection[str], conditions: Collection[str], audio: str = "real") -> list[Part]:
        """Return the requested combinations of a corpus's `sets` and `conditions`."""
        condition_names = parse_names(self.conditions, conditions, "condition")
        default_sets = " ".join(name for name in sets if name != TRAIN_SET)
        set_names = parse_names(f"{self.sets or default_sets} {self.more_sets}", sets, "set")
        return [Part(name, condition, audio) for name in set_names for condition in condition_names]


def command(
    known_sets: Collection[str],
    known_conditions: Collection[str],
    list_expected: Callable[[Tree, Tree, Part], Iterable[Expected]],
) -> Callable[..., None]:
    """Return a preparation script's `main`. `list_expected` takes the audio tree, the annotation tree and a part."""

    def main(
        corpus: CorpusArgument,
        data: DataArgument,
        annotations: AnnotationsOption = None,
        sets: SetsOption = "",
        more_sets: MoreSetsOption = "",
        conditions: ConditionsOption = "",
        allow_missing: AllowMissingOption = False,
    ) -> None:
        request = PartRequest(sets, conditions, more_sets, allow_missing)
        audio = Tree(corpus)
        parts = request.list_parts(known_sets, known_conditions)
        labels = Tree(annotations) if annotations else audio
        prepare_corpus(corpus, data, parts, partial(list_expected, audio, labels), request)

    main.__doc__ = f"Make the sets {', '.join(known_sets)} in the conditions {', '.join(known_conditions)}."
    return main


def prepare_corpus(
    corpus: Path,
    data: Path,
    parts: list[Part],
    list_expected: Callable[[Part], Iterable[Expected]],
    request: PartRequest,
) -> None:
    """Check all `parts`, then write a data directory under `data` for each part that has audio."""
    expected = {part: list(list_expected(part)) for part in parts}
    present = {part: items for part, items in expected.items() if any(item.audio_paths for item in items)}
    if not request.conditions and not request.allow_missing:
        present = _drop_duplicate_incomplete_parts(present)
    _check_audio_present(corpus, expected, present, request)
    _check_complete(corpus, present, request.allow_missing)
    meetings = {part: [item.build_meeting() for item in items if item.is_usable] for part, items in present.items()}
    require_decoders(entry for group in meetings.values() for meeting in group for entry in meeting.mics.values())
    notes = {part: _collect_notes(items) for part, items in present.items()}
    write_parts(data, meetings, notes)
    absent_names = [part.name for part, items in expected.items() if items and part not in present]
    if absent_names:
        print_message(f"no audio in {corpus} for: {' '.join(absent_names)}")
    for part, part_meetings in meetings.items():
        print_message(f"{data / part.name}: {len(part_meetings)} meetings, {part.audio} audio")
        for note in dict.fromkeys(notes[part].values()):
            meeting_ids = [meeting_id for meeting_id, text in notes[part].items() if text == note]
            print_message(f"  {format_name_list(meeting_ids, MAX_NAMES_PER_MESSAGE)}: {note}")


def _drop_duplicate_incomplete_parts(parts: ExpectedByPart) -> ExpectedByPart:
    """Drop each incomplete part whose audio files are exactly those of a complete part.

    A copy with only the single distant microphone has no MDM audio, although that microphone belongs to the array.
    """
    paths = {part: [item.audio_paths for item in items] for part, items in parts.items()}
    complete_parts = [part for part, items in parts.items() if not any(item.missing_files for item in items)]
    complete_paths = [paths[part] for part in complete_parts]
    return {part: items for part, items in parts.items() if part in complete_parts or paths[part] not in complete_paths}


def _collect_notes(items: list[Expected]) -> MeetingNotes:
    return {item.meeting.id: item.table_note for item in items if item.table_note}


def _check_audio_present(
    corpus: Path, expected: ExpectedByPart, present: Collection[Part], request: PartRequest
) -> None:
    """Raise InputError if the corpus, or a set or condition that `request` names, has no audio."""
    parts_by_name = {"this corpus": list(expected)}
    for name in f"{request.sets} {request.more_sets} {request.conditions}".replace(",", " ").split():
        parts_by_name[name] = [part for part in expected if name.lower() in (part.set.lower(), part.condition.lower())]
    for name, parts in parts_by_name.items():
        if not any(part in present for part in parts):
            filenames = [filename for part in parts for item in expected[part] for filename in item.audio]
            hint = f"; looked for {format_name_list(filenames, 2)}, at any depth" if filenames else ""
            raise InputError(f"{corpus} holds no audio of {name}{hint}")


def _check_complete(corpus: Path, present: ExpectedByPart, allow_missing: bool) -> None:
    """Raise InputError if a part has no usable meeting or, without `allow_missing`, lacks any file."""
    missing = {part: [name for item in items for name in item.missing_files] for part, items in present.items()}
    empty_parts = [part for part, items in present.items() if not any(item.is_usable for item in items)]
    lines = [
        f"  {part.name}: {format_name_list(missing[part], MAX_NAMES_PER_MESSAGE) or 'no meeting is left'}"
        for part in present
        if part in empty_parts or (missing[part] and not allow_missing)
    ]
    if lines:
        remedy = "Add the files, or choose other --sets or --conditions"
        if not empty_parts:
            remedy += ", or continue without them with --allow-missing true"
        raise InputError("\n".join([f"{corpus} lacks files:", *lines, remedy]))
