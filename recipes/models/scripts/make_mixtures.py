#!/usr/bin/env python3
"""Render short, varied one-channel meetings to train on, as a data directory."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
from console import print_message
from corpora.files import own_reference
from corpus import write_data_dir
from make_meetings import find_files
from stamps import is_up_to_date, read_file_states, write_stamp
from typer import Argument, Option

from diarkit.audio.source import make_wav_entry
from diarkit.cli import script
from diarkit.datadir.prepare import AUDIO_SUFFIXES
from diarkit.errors import InputError
from diarkit.formats.atomic import write_atomically
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import format_rttm_lines
from diarkit.formats.text import write_lines
from diarkit.parallel.pool import parallel_map
from diarkit.simulation.mixture import MixtureSources, MixtureStyle, generate_mixture
from diarkit.timeline import SAMPLE_RATE


def render_mixture(
    output_directory: Path,
    sources: MixtureSources,
    seed: int,
    seconds: float,
    style: MixtureStyle,
    inputs: object,
    index: int,
) -> Meeting:
    name = f"mix{seed}_{index:05}"
    wav_path = output_directory / f"{name}.wav"
    rttm_path = output_directory / f"{name}.rttm"
    stamp_path = output_directory / f".{name}.stamp"
    if not is_up_to_date(stamp_path, inputs, [wav_path, rttm_path]):
        samples, turns = generate_mixture(sources, seconds, np.random.default_rng([seed, index]), style)
        with write_atomically(wav_path) as temporary_path:
            soundfile.write(temporary_path, samples, SAMPLE_RATE, "PCM_16", format="WAV")
        write_lines(rttm_path, format_rttm_lines(name, turns))
        write_stamp(stamp_path, inputs, [wav_path, rttm_path])
    return Meeting(name, {name: make_wav_entry(wav_path)}, reference=own_reference(rttm_path, name))


def find_audio_below(roots: list[Path]) -> list[Path]:
    paths = []
    for root in roots:
        matches = sorted(path for path in root.rglob("*") if path.suffix.lower() in AUDIO_SUFFIXES)
        if not matches:
            raise InputError(f"{root}: no audio files here")
        paths += matches
    return paths


def main(
    audio: Annotated[Path, Argument(help="Output directory: the WAVs and RTTMs.")],
    data: Annotated[Path, Argument(help="The data directory to write.")],
    voices: Annotated[Path, Option(help="A directory with a file of dense speech for each voice.")],
    patterns: Annotated[Path, Option(help="A directory of RTTMs, one meeting each.")],
    noises: Annotated[list[Path] | None, Option(help="A directory of sounds with no speech; may be repeated.")] = None,
    meetings: Annotated[Path | None, Option(help="Use only the RTTMs in this list.")] = None,
    hours: Annotated[float, Option(min=0)] = 10,
    seconds: Annotated[float, Option(min=10, help="The length of each mixture.")] = 60,
    style: Annotated[
        MixtureStyle, Option(help="restless: pauses, moods and quiet people; orderly: no overlap.")
    ] = "plain",
    seed: Annotated[int, Option(min=0)] = 0,
    nj: Annotated[int, Option(min=1, help="Number of parallel jobs.")] = 1,
) -> None:
    """Mix voices, real turn-taking, rooms, noises, microphones and codecs. Finished mixtures are kept."""
    sources = MixtureSources(
        find_audio_below([voices]), find_files(patterns, ".rttm", meetings), find_audio_below(noises or [])
    )
    inputs = [*map(read_file_states, sources), seconds, style]
    mixture_count = max(1, round(hours * 3600 / seconds))
    audio.mkdir(parents=True, exist_ok=True)
    render = partial(render_mixture, audio, sources, seed, seconds, style, inputs)
    write_data_dir(data, list(parallel_map(render, range(mixture_count), nj)))
    print_message(f"{data}: {mixture_count} mixtures of {seconds:g} s")


if __name__ == "__main__":
    script(main)
