"""NIST's RTTM: `SPEAKER file channel onset duration <NA> <NA> name <NA> <NA>`. The channel is ignored."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from diarkit.formats.text import Line, check_printable, read_lines
from diarkit.timeline import RatedTurn, Region, Turn

RTTM_LINE_TYPES = {
    "A/P", "CB", "EDIT", "FILLER", "IP", "LEXEME", "NO_RT_METADATA", "NON-LEX", "NON-SPEECH", "NOSCORE", "SEGMENT",
    "SPEAKER", "SPKR-INFO", "SU",
}  # fmt: skip
LINE_FORMAT = "SPEAKER file channel onset duration <NA> <NA> name <NA> <NA>"
CONFIDENCE = re.compile(r"(?!Nan?$)(?i:<?(n/?a|nan|none)>?|[-+.\d][-+.\de]*)")  # Na and Nan are names
NAME_CONFIDENCE = re.compile(r"0\.\d{3}|1\.000")  # as `format_rttm_lines` marks an automatic name


@dataclass
class Annotation:
    """The contents of an RTTM for one recording."""

    turns: list[Turn] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)  # of every type, so that a copy loses nothing
    noscore: list[Region] = field(default_factory=list)
    nonlex: list[Region] = field(default_factory=list)  # laughs, breaths, coughs
    words: list[Region] = field(default_factory=list)
    anonymous: bool = False  # whether its file has no recording id, so that the filename is used


def read_rttm(path: Path) -> dict[str, Annotation]:
    annotations: dict[str, Annotation] = {}
    numeric_confidences: list[tuple[Line, str, str]] = []
    checked_names: set[str] = set()
    for line in read_lines(path, comments=(";", "#")):
        fields = _split_fields(line)
        for name in fields[1], fields[7]:
            if name not in checked_names:
                check_printable(name, line)
                checked_names.add(name)
        line_type = fields[0].upper()
        annotation = annotations.setdefault(fields[1], Annotation())
        annotation.lines.append(line)
        if line_type == "SPEAKER":
            name_confidence = float(fields[8]) if len(fields) == 10 and NAME_CONFIDENCE.fullmatch(fields[8]) else None
            annotation.turns.append(
                RatedTurn.from_turn(Turn(*_parse_region(line, fields), fields[7]), None, name_confidence)
            )
            if len(fields) == 10 and fields[8][-1].isdigit():
                numeric_confidences.append((line, fields[7], fields[8]))
        elif line_type in ("NOSCORE", "NON-LEX", "LEXEME") and fields[4].upper() != "<NA>":
            regions = {"NOSCORE": annotation.noscore, "NON-LEX": annotation.nonlex, "LEXEME": annotation.words}
            regions[line_type].append(_parse_region(line, fields))
    _check_confidences(numeric_confidences)
    return annotations


def _check_confidences(numeric_confidences: list[tuple[Line, str, str]]) -> None:
    """Reject nine fields with the name `Speaker 1`, which look like ten with the confidence 1.

    Real confidences are all equal, or include fractions; and no real name is just `Speaker`.
    """
    has_fractions = any(not number.isdecimal() for _, _, number in numeric_confidences)
    first_number_by_name: dict[str, str] = {}
    for line, name, number in numeric_confidences:
        is_varying_integer = first_number_by_name.setdefault(name, number) != number and not has_fractions
        if is_varying_integer or (name.lower() == "speaker" and number.isdecimal()):
            raise line.make_error(f"names cannot hold spaces; write '{name} {number}' as {name}_{number}")


def _split_fields(line: Line) -> list[str]:
    fields = line.text.split()
    if fields[0].upper() not in RTTM_LINE_TYPES:
        raise line.make_error(
            f"an RTTM line starts with a type such as SPEAKER and then a space, not {fields[0][:40]!r}"
        )
    if len(fields) < 9:
        raise line.make_error(f"an RTTM line has 9 or 10 fields, not {len(fields)}: {LINE_FORMAT}")
    if len(fields) > 10:
        raise line.make_error(f"an RTTM line has 9 or 10 fields, not {len(fields)}; names cannot hold spaces")
    # Nine fields with a space in a name look like ten, and would give the wrong speaker or times.
    if len(fields) == 10 and fields[0].upper() == "SPEAKER" and not CONFIDENCE.fullmatch(fields[8]):
        raise line.make_error(f"the ninth field is a confidence or <NA>, not {fields[8]!r}; names cannot hold spaces")
    return fields


def _parse_region(line: Line, fields: list[str]) -> Region:
    """Return the start and end. NIST marks an estimated time with an asterisk."""
    start = line.parse_seconds(fields[3].removesuffix("*"), "onset")
    return start, start + line.parse_seconds(fields[4].removesuffix("*"), "duration")


def format_rttm_lines(recording: str, turns: Iterable[Turn]) -> list[str]:
    """Return a SPEAKER line for each turn. The ninth field is the probability of an automatic name."""
    recording = sanitize_field(recording)
    lines = []
    for turn in turns:
        start, end, speaker = turn
        confidence = getattr(turn, "name_confidence", None)  # a plain tuple has none
        confidence_field = "<NA>" if confidence is None else f"{confidence:.3f}"
        speaker_fields = f"{sanitize_field(speaker)} {confidence_field}"
        lines.append(f"SPEAKER {recording} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker_fields} <NA>")
    return lines


def sanitize_field(name: str) -> str:
    """Replace whitespace with underscores, since a field of an RTTM or a Kaldi table cannot contain it."""
    return "_".join(str(name).split()) or "_"
