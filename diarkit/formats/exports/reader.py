"""Turns from a file in any format that diarkit writes, also as other programs save it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from diarkit.errors import InputError
from diarkit.formats.exports.audacity import read_audacity
from diarkit.formats.exports.elan import read_elan
from diarkit.formats.exports.json_lists import read_json_turns
from diarkit.formats.exports.labelled_turns import ParsedTurn
from diarkit.formats.exports.spreadsheet import read_csv
from diarkit.formats.exports.textgrid import read_textgrid
from diarkit.formats.rttm import RTTM_LINE_TYPES, Annotation, format_rttm_lines, read_rttm, sanitize_field
from diarkit.formats.text import check_printable

TIER_READERS: dict[str, Callable[..., Iterable[ParsedTurn]]] = {".textgrid": read_textgrid, ".eaf": read_elan}
READERS: dict[str, Callable[[Path], Iterable[ParsedTurn]]] = TIER_READERS | {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".json": read_json_turns,
    ".txt": read_audacity,
}


def read_turns(path: Path, tiers: Sequence[str] = ()) -> dict[str, Annotation]:
    """Return the annotation of each recording. A file with no recording ids is one recording, named by its stem.

    `tiers` selects those of a TextGrid or an EAF.
    """
    read = READERS.get(path.suffix.lower())
    if tiers:
        if path.suffix.lower() not in TIER_READERS:
            raise InputError(f"{path}: --tier applies only to a .TextGrid or .eaf file")
        read = partial(TIER_READERS[path.suffix.lower()], selected_tiers=tiers)
    if read is None or _has_rttm_content(path):
        return read_rttm(path)
    annotations: dict[str, Annotation] = {}
    for line, recording, turn in read(path):
        recording_id = sanitize_field(path.stem if recording is None else recording)
        if recording is not None and recording_id not in annotations:
            check_printable(recording_id, line)
        annotation = annotations.setdefault(recording_id, Annotation(anonymous=recording is None))
        if turn:
            annotation.turns.append(turn)
            annotation.lines.append(line._replace(text=format_rttm_lines(recording_id, [turn])[0]))
    return annotations


def _has_rttm_content(path: Path) -> bool:
    """Detect an RTTM by its first lines, since it may have any suffix."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(1 << 16).decode("utf-8-sig", "replace")
    lines = [line.split() for line in head.splitlines() if line.strip()]
    first_fields = next((fields for fields in lines if not fields[0].startswith((";;", "#"))), None)
    if first_fields is None:
        return bool(lines) and path.suffix.lower() == ".txt"
    return first_fields[0].upper() in RTTM_LINE_TYPES and len(first_fields) >= 9
