#!/usr/bin/env python3
"""Regroup prepared data directories as the papers do: by subdomain and microphone condition."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from console import parse_names, print_message
from corpus import LECTURE, SUBDOMAINS, Part, read_parts, write_parts
from papers.runs import CONDITIONS, SELECTIVE_SET
from typer import Argument, Option

from diarkit.cli import script
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting

LECTURER_ONLY_SUFFIXES = "-E1", "-E3"  # of NIST's ids where nobody else speaks (ICSI, 4.3)
MeetingsByPart = dict[Part, list[Meeting]]


def group_by_subdomain(sources: dict[Path, Part]) -> MeetingsByPart:
    """Regroup the meetings, without speaker counts, since neither paper's systems were given any."""
    parts: MeetingsByPart = defaultdict(list)
    for data, source in sources.items():
        meetings = DataDir(data).meetings.values() if source.condition in CONDITIONS else ()
        if not meetings:
            print_message(f"{data}: left out, since its condition is none of {', '.join(CONDITIONS)}")
        for meeting in meetings:
            subdomain = meeting.subdomain or source.set
            if subdomain not in SUBDOMAINS:
                print_message(
                    f"{data}: {meeting.id} is left out, since its subdomain is none of {', '.join(SUBDOMAINS)}"
                )
            elif meeting.reference is None:
                raise InputError(f"{data}: no rttm here; the findings cannot be checked without a reference")
            else:
                parts[replace(source, set=subdomain)].append(replace(meeting, num_speakers=None))
    return parts


def check_pooling(parts: MeetingsByPart) -> None:
    for part, meetings in parts.items():
        if any(other.name == part.name and other != part for other in parts):
            raise InputError(f"{part.name} would pool real and simulated audio; choose one kind with --sets")
        if len({meeting.id for meeting in meetings}) < len(meetings):
            raise InputError(f"{part.name} would hold a meeting twice, from two sets; choose one with --sets")


def build_selective_parts(parts: MeetingsByPart) -> MeetingsByPart:
    """Return the lectures again, with a speaker count of one where the id has a lecturer-only suffix."""
    return {
        replace(part, set=SELECTIVE_SET): [
            replace(meeting, num_speakers=1 if meeting.id.endswith(LECTURER_ONLY_SUFFIXES) else None)
            for meeting in meetings
        ]
        for part, meetings in parts.items()
        if part.set == LECTURE and any(meeting.id.endswith(LECTURER_ONLY_SUFFIXES) for meeting in meetings)
    }


def main(
    prepared: Annotated[Path, Argument(help="A directory of prepared data directories, as from prepare_bench.py.")],
    data: Annotated[Path, Argument(help="Output directory: one data directory for each <subdomain>_<condition>.")],
    sets: Annotated[str, Option(help="The sets to pool, in quotes; by default all.")] = "",
) -> None:
    """Make a directory for each subdomain and condition, and selective_<condition> with reco2num_spk for lectures."""
    if data.resolve() == prepared.resolve():
        raise InputError(f"{data} is both input and output; choose another directory for the output")
    sources = read_parts(prepared)
    set_names = parse_names(sets, dict.fromkeys(part.set for part in sources.values()), "set")
    parts = group_by_subdomain({path: part for path, part in sources.items() if part.set in set_names})
    if not parts:
        raise InputError(f"{prepared}: no meeting has one of the papers' subdomains and conditions")
    check_pooling(parts)
    parts = dict(sorted((parts | build_selective_parts(parts)).items(), key=lambda item: item[0].name))
    write_parts(data, parts)
    for part, meetings in parts.items():
        print_message(f"{data / part.name}: {len(meetings)} meetings, {part.audio} audio")


if __name__ == "__main__":
    script(main)
