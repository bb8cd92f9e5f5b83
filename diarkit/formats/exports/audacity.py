"""Audacity's label tracks: a start, an end and a label on each line, with tabs between."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from diarkit.formats.exports.labelled_turns import ParsedTurn, parse_turn
from diarkit.formats.text import read_lines
from diarkit.timeline import Turn


def format_audacity(turns: Iterable[Turn]) -> list[str]:
    return [f"{start:.3f}\t{end:.3f}\t{' '.join(speaker.split())}" for start, end, speaker in turns]


def read_audacity(path: Path) -> Iterator[ParsedTurn]:
    """Yield the region labels. A line that starts with a backslash has the frequencies of the label above it."""
    for line in read_lines(path, comments=("\\",)):
        start, end, speaker = [*line.text.split("\t", 2), "", ""][:3]
        if start != end:  # a point label is not a turn
            yield parse_turn(line, None, start, end, speaker)
