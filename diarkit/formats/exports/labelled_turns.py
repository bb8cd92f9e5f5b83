"""Parsing of turns and tiers, shared by the readers of other programs' formats."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from diarkit.errors import InputError, format_name_list
from diarkit.formats.text import Line, check_printable
from diarkit.timeline import RatedTurn, Turn

AUTOMATIC_NAME = re.compile(r"(.+) \[auto (0\.\d{3}|1\.000)\]")
NO_CONFIDENCES = None, None


class ParsedTurn(NamedTuple):
    line: Line  # for error messages
    recording: str | None  # None in a format that holds one meeting, and no id
    turn: Turn | None  # None only declares the recording


def parse_turn(
    line: Line,
    recording: str | None,
    start: object,
    end: object,
    speaker: str,
    confidences: Sequence[object] = NO_CONFIDENCES,
) -> ParsedTurn:
    """Validate a turn's fields. `confidences` are the turn's and its name's. Numbers may have a decimal comma."""
    start_seconds = line.parse_seconds(str(start).replace(",", "."), "start")
    end_seconds = line.parse_seconds(str(end).replace(",", "."), "end")
    if end_seconds < start_seconds:
        raise line.make_error(f"the turn ends at {end_seconds:g} s, before it starts at {start_seconds:g} s")
    name = " ".join(speaker.split())
    if not name:
        raise line.make_error(f"the turn from {start_seconds:g} s has no speaker")
    check_printable(name, line)
    confidence, name_confidence = (parse_confidence(value, line) for value in confidences)
    if match := AUTOMATIC_NAME.fullmatch(name):
        name = match[1]
        name_confidence = float(match[2])
    turn = RatedTurn.from_turn(Turn(start_seconds, end_seconds, name), confidence, name_confidence)
    return ParsedTurn(line, recording, turn)


def parse_confidence(value: object, line: Line) -> float | None:
    if value in ("", None):
        return None
    with suppress(ValueError):
        confidence = float(str(value).replace(",", "."))
        if 0 <= confidence <= 1:
            return confidence
    raise line.make_error(f"a confidence is a number from 0 to 1, or is left empty; not {value!r:.60}")


def mark_automatic_names(turns: Iterable[Turn]) -> list[Turn]:
    """Append its probability to each automatic name, for the formats that hold only a label."""
    return [
        turn
        if turn.name_confidence is None
        else turn._replace(speaker=f"{turn.speaker} [auto {turn.name_confidence:.3f}]")
        for turn in turns
    ]


def find_tier_speakers(tier_name: str, texts: Sequence[str], tier_names: Collection[str]) -> list[str]:
    """Return the speaker of each interval of a tier, from the intervals' `texts`.

    That is `tier_name`, unless the tier is called `speakers`, or an interval names another tier while at least half
    name their own. Where fewer do, the tier has been renamed, and the texts are stale.
    """
    if tier_name.lower() in ("speaker", "speakers"):
        return list(texts)
    labels = [text.strip() for text in texts if text.strip() in tier_names]
    is_current = 2 * labels.count(tier_name) >= len(labels)
    return [text if is_current and text.strip() in tier_names else tier_name for text in texts]


def check_tier_names(path: Path, selected_tiers: Sequence[str], tier_names: Collection[str]) -> None:
    for name in selected_tiers:
        if name not in tier_names:
            raise InputError(f"{path}: no tier {name!r}; it has {format_name_list(sorted(map(repr, tier_names)))}")
