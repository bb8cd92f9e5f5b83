#!/usr/bin/env python3
"""Render the set `measured`: the benchmark's voices and turns, through impulse responses of real rooms."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
from console import parse_names, print_message
from make_meetings import find_files
from typer import Argument, Option

from diarkit.audio.source import make_wav_entry, open_entry
from diarkit.cli import script
from diarkit.errors import InputError
from diarkit.parallel.pool import parallel_map
from diarkit.simulation import directory
from diarkit.simulation.measured import MEASURED_SCENE, render_measured
from diarkit.timeline import SAMPLE_RATE, Floats

# Each pattern captures the room and the source position. The files of one position are its microphones.
ROOM_NAME_TEMPLATES = {
    r"RIR_(\w+Room\d)_(\w+)\.wav": "reverb_{}",  # the REVERB challenge's: a circle of eight microphones
    r"ir_()(\d_[LCR])_\d\.wav": "mardy",  # a line of eight
}


def find_rooms(root: Path) -> dict[str, list[list[Path]]]:
    """Return the impulse response files of each source position, by room."""
    paths: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(root.rglob("*.wav")):
        for pattern, template in ROOM_NAME_TEMPLATES.items():
            if match := re.fullmatch(pattern, path.name):
                paths[template.format(match[1].lower())][match[2]].append(path)
    rooms = {
        name: list(positions.values())
        for name, positions in sorted(paths.items())
        if len(positions) >= MEASURED_SCENE.speakers
    }
    if not rooms:
        raise InputError(f"{root}: no room with four source positions; expected REVERB's RIR_*.wav or MARDY's ir_*.wav")
    return rooms


def read_impulse_responses(paths: list[Path]) -> Floats:
    """Return the (microphones, samples) responses of one source position."""
    channels = (open_entry(path.stem, make_wav_entry(path)) for path in paths)
    return np.concatenate([audio.read(0, audio.samples) for audio in channels])


def render_room(
    room_name: str,
    rooms: dict[str, list[list[Path]]],
    output_directory: Path,
    seed: int,
    seconds: float,
    sources: tuple[tuple[Path, ...], ...],
    save_images: bool,
) -> str:
    """Render a meeting in one of `rooms`, and return its id. `sources` are the voice files and the turn patterns."""
    meeting_id = f"{room_name}_{seed}"
    responses = list(map(read_impulse_responses, rooms[room_name]))
    rendering, speaker_sources = render_measured(meeting_id, responses, seed, seconds, *sources)
    directory.save_meeting(output_directory, meeting_id, rendering)
    if save_images:
        for speaker, source in speaker_sources.items():
            for kind, samples in ("voices", source.voice), ("images", source.compute_image().T):
                (output_directory / kind).mkdir(exist_ok=True)
                soundfile.write(output_directory / kind / f"{speaker}.flac", samples.clip(-1, 1), SAMPLE_RATE, "PCM_16")
    return meeting_id


def main(
    out: Annotated[Path, Argument(help="Output directory: <id>/<id>_d01.wav ..., <id>.rttm and <id>.uem.")],
    responses: Annotated[Path, Option(help="A directory with REVERB's training responses or MARDY's, or both.")],
    voices: Annotated[Path, Option(help="A directory of <reader>.opus, from make_voices.py.")],
    patterns: Annotated[Path, Option(help="A directory of RTTMs, one meeting each.")],
    seed: Annotated[int, Option(min=0)] = 0,
    minutes: Annotated[float, Option(min=0.1)] = 10,
    only: Annotated[str, Option(help="Rooms, in quotes, such as 'mardy reverb_largeroom2'.")] = "",
    images: Annotated[bool, Option("--images", help="Keep each speaker's own signals: images/ and voices/.")] = False,
    nj: Annotated[int, Option(min=1, help="Number of parallel jobs.")] = 1,
) -> None:
    """Render one meeting of four people in each room, named <room>_<seed>."""
    rooms = find_rooms(responses)
    sources = find_files(voices, ".opus", None), find_files(patterns, ".rttm", None)
    if len(sources[0]) < MEASURED_SCENE.speakers:
        raise InputError(f"{voices}: a meeting needs {MEASURED_SCENE.speakers} voices, and there are {len(sources[0])}")
    render = partial(
        render_room,
        rooms=rooms,
        output_directory=out,
        seed=seed,
        seconds=60 * minutes,
        sources=sources,
        save_images=images,
    )
    for meeting_id in parallel_map(render, parse_names(only, rooms, "room"), nj):
        print_message(meeting_id)


if __name__ == "__main__":
    script(main)
