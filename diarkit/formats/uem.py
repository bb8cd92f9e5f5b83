"""NIST's UEM, the regions to process and score: `file channel onset offset`. The channel is ignored."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from diarkit.errors import InputError
from diarkit.formats.text import Line, read_lines
from diarkit.timeline import Region, merge_regions


class UemEntry(NamedTuple):
    regions: list[Region]
    line: Line  # the first that names the recording


def read_uem(path: Path) -> dict[str, UemEntry]:
    entries: dict[str, UemEntry] = {}
    for line in read_lines(path, comments=(";", "#")):
        fields = line.text.split()
        if len(fields) != 4:
            raise line.make_error(f"a UEM line has 4 fields (file, channel, onset, offset), not {len(fields)}")
        start = line.parse_seconds(fields[2], "onset")
        end = line.parse_seconds(fields[3], "offset")
        if end < start:
            raise line.make_error(f"the region ends at {fields[3]}, before its start at {fields[2]}")
        entries.setdefault(fields[0], UemEntry([], line)).regions.append((start, end))
    if not entries:
        raise InputError(f"{path}: the UEM is empty; list the regions, or do without it")
    return {recording: UemEntry(merge_regions(regions), line) for recording, (regions, line) in entries.items()}


def format_uem_lines(recording: str, regions: Iterable[Region]) -> list[str]:
    """Return UEM lines. No `regions` give one empty region, since a recording with no line is used in full."""
    return [f"{recording} 1 {start:.3f} {end:.3f}" for start, end in list(regions) or [(0, 0)]]
