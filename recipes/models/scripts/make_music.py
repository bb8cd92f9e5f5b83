#!/usr/bin/env python3
"""Compose short pieces at random, and render them with FluidSynth: music of many instruments, with no speech in it."""

import shutil
import struct
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from console import print_message
from numpy.random import Generator
from stamps import is_up_to_date, read_file_states, write_stamp
from typer import Argument, Option

from diarkit.cli import script
from diarkit.errors import DiarkitError, InputError
from diarkit.formats.atomic import write_atomically
from diarkit.parallel.pool import parallel_map
from diarkit.timeline import SAMPLE_RATE

DEFAULT_SOUNDFONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")  # Debian's fluid-soundfont-gm
PIECE_DURATION_MS = 8000
SCALES = (0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 3, 5, 7, 10)  # major, minor and pentatonic

# MIDI status bytes, to which the channel is added
NOTE_OFF = 0x80
NOTE_ON = 0x90
CONTROL_CHANGE = 0xB0
PROGRAM_CHANGE = 0xC0

MODULATION_CONTROLLER = 1
SOUND_OFF_CONTROLLER = 120
DRUM_CHANNEL = 9
MELODIC_PROGRAM_COUNT = 112  # General MIDI's programs before percussion and sound effects

MidiEvent = tuple[int, bytes]  # the time in ms, and the message


class Composition(NamedTuple):
    beat_ms: int
    key: int
    scale: tuple[int, ...]
    chord_roots: np.ndarray  # as degrees of the scale; each chord lasts 16 beats


def compose_instrument(composition: Composition, channel: int, rng: Generator) -> Iterator[MidiEvent]:
    """Yield the events of one instrument, which plays triads, or a random walk around the chord's root."""
    yield 0, bytes([PROGRAM_CHANGE + channel, rng.integers(MELODIC_PROGRAM_COUNT)])
    yield 0, bytes([CONTROL_CHANGE + channel, MODULATION_CONTROLLER, rng.choice([0, 0, 60])])
    base_pitch = 12 * rng.integers(3, 7) + composition.key
    base_note_beats = rng.choice([1, 1, 2, 4, 8, 16])
    plays_triads = rng.random() < 1 / 3
    velocity = rng.integers(60, 120)
    beat = 0
    melody_step = 0
    while beat < PIECE_DURATION_MS // composition.beat_ms:
        note_beats = int(base_note_beats * rng.choice([1, 1, 1, 2]))
        melody_step = min(max(melody_step + int(rng.integers(-2, 3)), -4), 7)
        steps = (0, 2, 4) if plays_triads else (melody_step,)
        is_rest = rng.random() < 0.12
        for step in () if is_rest else steps:
            octave, degree = divmod(composition.chord_roots[beat // 16 % 4] + step, len(composition.scale))
            pitch = base_pitch + 12 * octave + composition.scale[degree]
            yield beat * composition.beat_ms, bytes([NOTE_ON + channel, pitch, velocity - rng.integers(20)])
            end_beat = beat + note_beats * rng.uniform(0.6, 0.99)
            yield int(end_beat * composition.beat_ms), bytes([NOTE_OFF + channel, pitch, 0])
        beat += note_beats


def compose_drums(composition: Composition, rng: Generator) -> Iterator[MidiEvent]:
    for drum in rng.integers(35, 60, rng.choice([0, 3, 5])):
        hits = rng.random(8) < rng.uniform(0.2, 0.8)
        for beat in np.flatnonzero(np.resize(hits, PIECE_DURATION_MS // composition.beat_ms)).tolist():
            yield beat * composition.beat_ms, bytes([NOTE_ON + DRUM_CHANNEL, drum, rng.integers(60, 120)])


def compose_piece(rng: Generator) -> list[MidiEvent]:
    scale = SCALES[rng.integers(len(SCALES))]
    composition = Composition(
        int(rng.uniform(110, 420)), int(rng.integers(12)), scale, rng.integers(len(scale), size=4)
    )
    events = [event for channel in range(rng.integers(1, 6)) for event in compose_instrument(composition, channel, rng)]
    events += compose_drums(composition, rng)
    events = sorted((event for event in events if event[0] <= PIECE_DURATION_MS), key=lambda event: event[0])
    end_ms = events[-1][0]
    return events + [
        (end_ms, bytes([CONTROL_CHANGE + channel, SOUND_OFF_CONTROLLER, 0])) for channel in range(DRUM_CHANNEL + 1)
    ]


def encode_midi(events: list[MidiEvent]) -> bytes:
    """Return a MIDI file of one track, with 500 ticks per default half-second beat.

    Each delta time is written as two groups of seven bits.
    """
    deltas = np.diff([0, *(time for time, _ in events)])
    track = b"".join(
        bytes([128 | delta >> 7, delta & 127]) + message for delta, (_, message) in zip(deltas, events, strict=True)
    )
    track += b"\0\xff\x2f\0"  # end of track
    return b"MThd" + struct.pack(">IHHH", 6, 0, 1, 500) + b"MTrk" + struct.pack(">I", len(track)) + track


def render_piece(output_directory: Path, soundfont: Path, index: int) -> None:
    midi_path = output_directory / f"{index:04}.mid"
    wav_path = output_directory / f"{index:04}.wav"
    stamp_path = output_directory / f".{index:04}.stamp"
    inputs = read_file_states([soundfont])
    if is_up_to_date(stamp_path, inputs, [wav_path]):
        return
    midi_path.write_bytes(encode_midi(compose_piece(np.random.default_rng(index))))
    options = ["-niq", "-o", "synth.dynamic-sample-loading=1", "-g", "0.4", "-r", str(SAMPLE_RATE), "-T", "wav"]
    with write_atomically(wav_path) as temporary_path:
        process = subprocess.run(
            ["fluidsynth", *options, "-F", temporary_path, soundfont, midi_path], capture_output=True
        )
        if process.returncode:
            raise DiarkitError(
                f"fluidsynth cannot render {midi_path}: {process.stderr.decode(errors='replace').strip()}"
            )
    write_stamp(stamp_path, inputs, [wav_path])


def main(
    out: Annotated[Path, Argument(help="Output directory: the MIDI files and WAVs.")],
    pieces: Annotated[int, Option(min=1, help="Number of pieces, of about eight seconds each.")] = 250,
    soundfont: Annotated[Path, Option(help="A General MIDI SoundFont.")] = DEFAULT_SOUNDFONT,
    nj: Annotated[int, Option(min=1, help="Number of parallel jobs.")] = 1,
) -> None:
    """Render random pieces of music. Finished pieces are kept."""
    if not shutil.which("fluidsynth"):
        raise DiarkitError("fluidsynth is needed to render music, and is not on PATH; install it")
    if not soundfont.is_file():
        raise InputError(f"{soundfont}: no such SoundFont; install fluid-soundfont-gm, or give --soundfont")
    out.mkdir(parents=True, exist_ok=True)
    list(parallel_map(partial(render_piece, out.absolute(), soundfont.absolute()), range(pieces), nj))
    print_message(f"{out}: {pieces} pieces")


if __name__ == "__main__":
    script(main)
