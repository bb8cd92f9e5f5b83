#!/usr/bin/env python3
"""Render meetings: real voices and real turn-taking in simulated rooms."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from console import parse_names, print_message
from stamps import is_up_to_date, read_file_states, write_stamp
from typer import Argument, Option

from diarkit.cli import script
from diarkit.errors import InputError
from diarkit.formats.text import read_lines
from diarkit.parallel.pool import parallel_map
from diarkit.simulation import directory
from diarkit.simulation.meeting import MeetingSpec, render_meeting
from diarkit.simulation.scenes import BENCHMARK_SCENES, SCENES
from diarkit.simulation.venue import MAX_SPEAKERS


def find_files(root: Path, suffix: str, list_path: Path | None) -> tuple[Path, ...]:
    """Return the files in `root`, or those that `list_path` names at any depth below it, sorted by name."""
    if not root.is_dir():
        raise InputError(f"{root}: no such directory")
    paths = set() if list_path else set(root.glob(f"*{suffix}"))
    for line in read_lines(list_path, comments=("#",)) if list_path else []:
        matches = list(root.rglob(line.text + suffix))
        if len(matches) != 1:
            raise line.make_error(f"expected one {line.text}{suffix} under {root}, found {len(matches)}")
        paths.add(matches[0])
    if not paths:
        raise InputError(f"{list_path or root}: no {suffix} files")
    return tuple(sorted(paths, key=lambda path: path.name))


def render_meeting_if_stale(plan: MeetingSpec, output_directory: Path) -> str:
    """Render and save a meeting unless it is up to date. Return a status message."""
    stamp_path = output_directory / f".{plan.name}.stamp"
    inputs = replace(plan, voices=(), patterns=()), read_file_states(plan.voices), read_file_states(plan.patterns)
    if is_up_to_date(stamp_path, inputs, directory.list_rendered_files(output_directory, plan.name)):
        return f"{plan.name}: already rendered"
    rendering = render_meeting(plan)
    directory.save_meeting(output_directory, plan.name, rendering)
    write_stamp(stamp_path, inputs, directory.list_rendered_files(output_directory, plan.name))
    return f"{plan.name}: {len({turn.speaker for turn in rendering.turns})} speakers"


def main(
    out: Annotated[Path, Argument(help="Output directory: <id>/<id>_d01.wav ..., <id>.rttm and <id>.uem.")],
    voices: Annotated[Path, Option(help="A directory of <reader>.opus, from make_voices.py.")],
    patterns: Annotated[Path, Option(help="A directory of RTTMs, one meeting each.")],
    readers: Annotated[Path | None, Option(help="Use only the voices in this list.")] = None,
    meetings: Annotated[Path | None, Option(help="Use only the RTTMs in this list.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    minutes: Annotated[float, Option(min=0.1)] = 10,
    speakers: Annotated[int | None, Option(min=1, max=MAX_SPEAKERS, help="Overrides the scene's count.")] = None,
    only: Annotated[str, Option(help=f"Scenes, in quotes; by default the first ten of: {' '.join(SCENES)}.")] = "",
    one_clock: Annotated[bool, Option("--one-clock", help="Give separate recorders the same clock.")] = False,
    walkers: Annotated[
        bool, Option("--walkers", help="Lecturers walk, as does one speaker in half the conferences.")
    ] = False,
    echo: Annotated[float, Option(min=0.3, max=3, help="Scales the reverberation time of 0.35 to 0.75 s.")] = 1,
    nj: Annotated[int, Option(min=1, help="Number of parallel jobs.")] = 1,
) -> None:
    """Render meetings. The same voices, patterns and seed give the same bytes; finished meetings are kept."""
    voice_paths = find_files(voices, ".opus", readers)
    pattern_paths = find_files(patterns, ".rttm", meetings)
    plans = []
    for name in parse_names(only, SCENES if only else BENCHMARK_SCENES, "scene"):
        scene = replace(SCENES[name], speakers=speakers or SCENES[name].speakers)
        if scene.speakers > len(voice_paths):
            raise InputError(f"{voices}: {name} needs {scene.speakers} voices, and there are {len(voice_paths)}")
        plans.append(
            MeetingSpec(name, scene, seed, 60.0 * minutes, voice_paths, pattern_paths, one_clock, walkers, echo)
        )
    for message in parallel_map(partial(render_meeting_if_stale, output_directory=out), plans, nj):
        print_message(message)


if __name__ == "__main__":
    script(main)
