"""CSV export that spreadsheets display literally, and import of turns from the CSV that they save."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path, PureWindowsPath

from diarkit.audio.files import has_media_suffix
from diarkit.errors import InputError
from diarkit.formats.exports.labelled_turns import ParsedTurn, parse_turn
from diarkit.formats.text import Line, decode_text, read_bytes

FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"  # a spreadsheet evaluates such a cell, even in quotes
REQUIRED_COLUMNS = "start", "end", "speaker"
RECORDING_COLUMNS = "recording", "file", "filename", "file_name", "meeting"  # the first that is present counts
CONFIDENCE_COLUMNS = "confidence", "name_confidence"
MAX_TITLE_LINES = 10
GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def format_csv(rows: Iterable[Sequence[str | float]]) -> list[str]:
    """Return CSV lines with text quoted and numbers not. Text that looks like a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell for cell in row
        )
    return buffer.getvalue().split("\n")[:-1]


def read_csv(path: Path) -> Iterator[ParsedTurn]:
    """Read turns under a row of headings, in any order, with commas, semicolons or tabs between the cells."""
    lines = decode_text(path, read_bytes(path)).split("\n")
    heading_index, delimiter = find_headings(path, lines)
    (heading_line, cells), *rows = split_rows(path, lines, heading_index, delimiter)
    headings = [cell.strip().lower() for cell in cells]
    for name in (*REQUIRED_COLUMNS, *RECORDING_COLUMNS, *CONFIDENCE_COLUMNS):
        if headings.count(name) > 1:
            raise heading_line.make_error(f"two columns are headed {name!r}; remove or rename one")
    records = [(line, parse_row(line, headings, cells)) for line, cells in rows]
    records = [(line, row) for line, row in records if any(row[name] for name in REQUIRED_COLUMNS)]
    check_decimal_marks(records, delimiter)
    recording_column = next((name for name in RECORDING_COLUMNS if name in headings), None)
    cells_by_recording: dict[str, str] = {}
    for line, row in records:
        recording = None
        if recording_column:
            cell = _unescape_formula(row[recording_column])
            if not cell:
                raise line.make_error(f"the cell under {recording_column!r} is empty")
            recording = cell if recording_column == "recording" else parse_recording_id(cell)
            if cells_by_recording.setdefault(recording, cell) != cell:
                raise line.make_error(
                    f"{cell!r} and {cells_by_recording[recording]!r} give one recording id; rename one"
                )
        confidences = [row.get(name) for name in CONFIDENCE_COLUMNS]
        yield parse_turn(line, recording, row["start"], row["end"], _unescape_formula(row["speaker"]), confidences)


def find_headings(path: Path, lines: Sequence[str]) -> tuple[int, str]:
    """Return the index of the line of headings, and its delimiter. A title or Excel's `sep=;` may precede it."""
    missing_columns = {
        (index, delimiter): [
            name
            for name in REQUIRED_COLUMNS
            if name not in (cell.strip(' "').lower() for cell in line.split(delimiter))
        ]
        for index, line in enumerate(lines[: MAX_TITLE_LINES + 1])
        for delimiter in ",;\t"
    }
    index, delimiter = min(missing_columns, key=lambda key: len(missing_columns[key]))
    if missing_columns[index, delimiter]:
        name = missing_columns[index, delimiter][0]
        raise InputError(f"{path}:{index + 1}: no column is headed {name!r}; turns need start, end and speaker")
    return index, delimiter


def split_rows(path: Path, lines: Sequence[str], first_index: int, delimiter: str) -> Iterator[tuple[Line, list[str]]]:
    """Yield the cells of each row from `first_index` on, with the line on which it starts."""
    texts = (f"{text}\n" for text in lines[first_index:])
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = Line(path, first_index + 1, "")
    try:
        for cells in reader:
            yield line, cells
            line = Line(path, first_index + reader.line_num + 1, "")
    except csv.Error as error:
        raise line.make_error(
            f"a quote in this row is not closed, or text follows its closing quote ({error})"
        ) from None


def parse_row(line: Line, headings: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    if any(cell.strip() for cell in cells[len(headings) :]):
        raise line.make_error(
            f"{len(cells)} cells under {len(headings)} headings; quote any name or decimal number that has a comma"
        )
    row = dict(zip_longest(headings, cells[: len(headings)], fillvalue=""))
    if any("\n" in row.get(name, "") for name in (*REQUIRED_COLUMNS, *RECORDING_COLUMNS)):
        raise line.make_error("a quote in this row is not closed before the end of the line")
    return row


def check_decimal_marks(records: Sequence[tuple[Line, dict[str, str]]], delimiter: str) -> None:
    """Raise InputError for a time such as 1,002, unless the file shows that its mark is the decimal one."""
    times = [(line, row[name].strip()) for line, row in records for name in ("start", "end")]
    marks = {mark for _, time in times if not GROUPED_DIGITS.fullmatch(time) for mark in ".," if mark in time}
    if not marks:
        marks = {"," if delimiter == ";" and any("," in time for _, time in times) else "."}
    for line, time in times:
        if (match := GROUPED_DIGITS.fullmatch(time)) and match[1] not in marks:
            raise line.make_error(f"the time {time!r} may have a thousands separator; format the cells without one")


def parse_recording_id(cell: str) -> str:
    """Return the stem of an audio file's path; any other text is the id itself."""
    return PureWindowsPath(cell).stem if has_media_suffix(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_PREFIXES) else cell
