"""Export of turns to other programs' formats. docs/transcripts.md describes them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from diarkit.errors import InputError
from diarkit.formats.exports.audacity import format_audacity
from diarkit.formats.exports.elan import format_elan
from diarkit.formats.exports.json_lists import format_json_lists
from diarkit.formats.exports.labelled_turns import mark_automatic_names
from diarkit.formats.exports.spreadsheet import format_csv
from diarkit.formats.exports.textgrid import format_textgrid
from diarkit.formats.rttm import format_rttm_lines, read_rttm
from diarkit.formats.text import check_target, read_lines
from diarkit.timeline import Turn, copy_confidences

CSV_COLUMNS = "recording", "start", "end", "duration", "speaker", "confidence", "name_confidence"
# The suffixes under which an RTTM would be mistaken for a document, each with the command to use.
DOCUMENT_SUFFIX_HINTS = {
    **dict.fromkeys(
        (".md", ".doc", ".docx", ".odt", ".pdf", ".rtf"),
        "write an RTTM, and then minutes with `diarkit attribute RTTM TRANSCRIPT -o X.md`",
    ),
    **dict.fromkeys((".ods", ".xls", ".xlsx"), "use `-o X.csv`, which a spreadsheet opens"),
    **dict.fromkeys((".htm", ".html"), "use `diarkit run --report X.html` or `diarkit report`"),
}


class RecordingTurns(NamedTuple):
    turns: list[Turn]
    length: float = 0.0  # in seconds, if known


TurnsByRecording = Mapping[str, RecordingTurns]


class ExportFormat(NamedTuple):
    description: str
    suffix: str
    format_lines: Callable[[TurnsByRecording], Iterable[str]]
    is_multi_recording: bool
    signature: str = ""  # regex for our first lines; Audacity, Praat and spreadsheets save them differently

    def check_replaceable(self, path: Path) -> None:
        """Raise OutputError unless `path` is new or an earlier export. Call it before processing starts."""
        check_target(
            path,
            self._check_signature,
            f"{self.description} as diarkit wrote it" if self.signature else self.description,
        )

    def _check_signature(self, path: Path) -> None:
        if not self.signature:
            read_rttm(path)
        elif not re.match(self.signature, "".join(f"{line.text}\n" for line in read_lines(path)[:4])):
            raise InputError(f"{path} was not written by diarkit")


def _round_turns(turns: Iterable[Turn]) -> list[Turn]:
    return sorted(
        copy_confidences(turn, Turn(round(turn.start, 3), round(turn.end, 3), turn.speaker)) for turn in turns
    )


def _export_rttm(recordings: TurnsByRecording) -> list[str]:
    return [
        line
        for recording_id, (turns, _) in recordings.items()
        for line in format_rttm_lines(recording_id, _round_turns(turns))
    ]


def _export_csv(recordings: TurnsByRecording) -> list[str]:
    """Return CSV lines. The last column is written only if some name is automatic."""
    rows: list[Sequence[str | float | None]] = [
        (
            recording_id,
            turn.start,
            turn.end,
            round(turn.end - turn.start, 3),
            turn.speaker,
            turn.confidence,
            turn.name_confidence,
        )
        for recording_id, recording in recordings.items()
        for turn in _round_turns(recording.turns)
    ]
    column_count = len(CSV_COLUMNS) if any(row[-1] is not None for row in rows) else len(CSV_COLUMNS) - 1
    return format_csv(
        ["" if cell is None else cell for cell in row[:column_count]] for row in [list(CSV_COLUMNS), *rows]
    )


def _export_json(recordings: TurnsByRecording) -> Iterable[str]:
    def convert_turn(turn: Turn) -> dict[str, object]:
        item = turn._asdict() | {"confidence": turn.confidence}
        return item if turn.name_confidence is None else item | {"name_confidence": turn.name_confidence}

    items = {
        recording_id: map(convert_turn, _round_turns(recording.turns)) for recording_id, recording in recordings.items()
    }
    return format_json_lists("diarkit turns", items)


def _export_audacity(recordings: TurnsByRecording) -> list[str]:
    (recording,) = recordings.values()
    return format_audacity(mark_automatic_names(_round_turns(recording.turns)))


def _export_textgrid(recordings: TurnsByRecording) -> Iterable[str]:
    (recording,) = recordings.values()
    return format_textgrid(mark_automatic_names(recording.turns), recording.length)


def _export_elan(recordings: TurnsByRecording) -> list[str]:
    (recording,) = recordings.values()
    return format_elan(mark_automatic_names(_round_turns(recording.turns)))


EXPORTS = {
    "rttm": ExportFormat("an RTTM", ".rttm", _export_rttm, True),
    "csv": ExportFormat(
        "a CSV file", ".csv", _export_csv, True, format_csv([CSV_COLUMNS[:5]])[0] + '(,"(name_)?confidence")*\n'
    ),
    "json": ExportFormat("a JSON file", ".json", _export_json, True, r'\{\n"format": "diarkit turns",\n'),
    "audacity": ExportFormat(
        "an Audacity label track", ".txt", _export_audacity, False, r"(\d+\.\d{3}\t){2}\S[^\t\n]*\n"
    ),
    "textgrid": ExportFormat(
        "a TextGrid", ".TextGrid", _export_textgrid, False, r'File type.*\n.*"TextGrid"\nxmin = 0\.000\n'
    ),
    "eaf": ExportFormat(
        "an ELAN file",
        ".eaf",
        _export_elan,
        False,
        r'<\?xml.*\n<ANNOTATION_DOCUMENT AUTHOR="diarkit" DATE="1970.*>\n<HEADER.*\n<PROPERTY',
    ),
}


def find_export_format(path: Path) -> ExportFormat | None:
    """Return the format that the suffix of `path` names, if any. Raise InputError for that of a document."""
    suffix = path.suffix.lower()
    if suffix in (".srt", ".vtt"):
        raise InputError(
            f"{path}: subtitles need words, and turns have none; write an RTTM, "
            f"and then give a transcript its speakers with `diarkit attribute RTTM TRANSCRIPT -o X{path.suffix}`"
        )
    if suffix in DOCUMENT_SUFFIX_HINTS:
        raise InputError(f"{path}: turns cannot be written as a {suffix} file; {DOCUMENT_SUFFIX_HINTS[suffix]}")
    return next((export for export in EXPORTS.values() if export.suffix.lower() == suffix), None)
