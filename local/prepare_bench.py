#!/usr/bin/env python3
"""Make the benchmark's data directories from rendered meetings and real clips."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from console import print_message
from corpora.files import own_reference, read_recording_uem
from corpus import Part, filter_parts, write_parts
from typer import Argument, Option

from diarkit.audio.source import make_wav_entry
from diarkit.cli import script
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting
from diarkit.simulation import directory
from diarkit.simulation.scenes import SCENES, WALL_MICROPHONE_COUNT

LONG_CLIP_SECONDS = 60  # longer clips form a separate subdomain, since one would dominate the pooled error
MeetingsByPart = dict[Part, list[Meeting]]


def read_meeting_labels(root: Path, name: str) -> Meeting:
    """Return a meeting with the labels in `<name>.rttm` and `<name>.uem`, but no microphones yet."""
    if name.split() != [name]:
        raise InputError(f"{root / name}: an id cannot hold spaces; rename the files")
    reference = own_reference(root / f"{name}.rttm", name)
    return Meeting(name, uem=read_recording_uem(root / f"{name}.uem", name), reference=reference)


def group_mics_by_condition(mics: list[Path], wall_mic_count: int) -> dict[str, list[Path]]:
    """Return the microphones of NIST's conditions: all distant ones, the table's, the wall arrays', and the first.

    The last `wall_mic_count` of `mics` are on the walls. A multi-microphone condition needs at least two.
    """
    table_mic_count = len(mics) - wall_mic_count
    groups = {"ADM": mics, "MDM": mics[:table_mic_count], "MSLA": mics[table_mic_count:]}
    return {condition: paths for condition, paths in groups.items() if len(paths) > 1} | {"SDM": mics[:1]}


def read_rendered_parts(root: Path) -> MeetingsByPart:
    parts: MeetingsByPart = defaultdict(list)
    for name in sorted(rttm.stem for rttm in root.glob("*.rttm")):
        mics = directory.list_microphone_files(root, name)
        scene = SCENES.get(name)
        if not mics:
            raise InputError(f"{root / name}: no {name}_d01.wav beside {name}.rttm; render the meeting again")
        meeting = replace(read_meeting_labels(root, name), subdomain=scene.subdomain if scene else "other")
        wall_mic_count = WALL_MICROPHONE_COUNT if scene and scene.layout == "wall" else 0
        for condition, paths in group_mics_by_condition(mics, wall_mic_count).items():
            part = Part("single" if condition == "SDM" else "multi", condition, "simulated")
            parts[part].append(replace(meeting, mics={path.stem: make_wav_entry(path) for path in paths}))
    if not parts:
        raise InputError(f"{root}: no rendered meetings here; expected <id>.rttm, <id>.uem and <id>/<id>_d01.wav")
    return dict(sorted(parts.items(), key=lambda item: item[0].name))


def read_real_parts(root: Path) -> MeetingsByPart:
    clips = []
    for path in sorted(root.glob("*.flac")):
        meeting = read_meeting_labels(root, path.stem)
        is_long = sum(end - start for start, end in meeting.uem or []) > LONG_CLIP_SECONDS
        clips.append(replace(meeting, mics={path.stem: make_wav_entry(path)}, subdomain="long" if is_long else "short"))
    if not clips:
        raise InputError(f"{root}: no clips here; expected <id>.flac, <id>.rttm and <id>.uem")
    return {Part("real", "mono", "real"): clips}


def main(
    data: Annotated[Path, Argument(help="Output directory: one data directory for each <set>_<condition>.")],
    rendered: Annotated[Path | None, Option(help="The output of make_meetings.py.")] = None,
    real: Annotated[Path | None, Option(help="A directory of <id>.flac, <id>.rttm and <id>.uem.")] = None,
    sets: Annotated[str, Option(help="Sets that must be among those made, in quotes.")] = "",
    conditions: Annotated[str, Option(help="Conditions that must be among those made, in quotes.")] = "",
) -> None:
    """Make the sets `multi` and `single` from rendered meetings, and `real` from clips."""
    parts = (read_rendered_parts(rendered) if rendered else {}) | (read_real_parts(real) if real else {})
    if not parts:
        raise InputError("nothing to prepare; give --rendered, --real or both")
    filter_parts(parts, sets, conditions)
    write_parts(data, parts)
    for part, meetings in parts.items():
        print_message(f"{data / part.name}: {len(meetings)} meetings, {part.audio} audio")


if __name__ == "__main__":
    script(main)
