#!/usr/bin/env python3
"""Render the demo's meeting: a written dialogue, read by eSpeak NG in a simulated room."""

import math
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from console import print_message
from stamps import is_up_to_date, write_stamp
from typer import Argument, Option

from diarkit.cli import script
from diarkit.errors import InputError
from diarkit.formats.text import read_lines
from diarkit.simulation import directory
from diarkit.simulation.espeak import SpeechSynthesizer
from diarkit.simulation.meeting import Rendering
from diarkit.simulation.noise import add_table_noise, add_ventilation_noise
from diarkit.simulation.recorders import record_channels
from diarkit.simulation.scenes import MeetingScene
from diarkit.simulation.talkers import Talker
from diarkit.simulation.venue import generate_venue
from diarkit.timeline import SAMPLE_RATE, Floats, Turn, to_samples

MEETING_ID = "demo"
SPEAKER_VOICES = {  # eSpeak NG's voice, pitch, and words per minute
    "Ada": ("en-us+f3", 60, 170),
    "Ben": ("en+m3", 25, 160),
    "Cleo": ("en-gb-scotland+f5", 80, 175),
    "Dev": ("en-029+klatt", 45, 165),
}


class DialogueLine(NamedTuple):
    speaker: str
    pause: float  # seconds after the previous turn; negative for overlap
    text: str


def read_dialogue(path: Path) -> list[DialogueLine]:
    dialogue = []
    for line in read_lines(path, comments=("#",)):
        try:
            speaker, pause, text = line.text.split(maxsplit=2)
            dialogue_line = DialogueLine(speaker, float(pause), text)
        except ValueError:
            raise line.make_error("expected a speaker, a pause in seconds, and the words") from None
        if speaker not in SPEAKER_VOICES:
            raise line.make_error(f"there is no voice for {speaker!r}; choose from: {' '.join(SPEAKER_VOICES)}")
        if not -60 <= dialogue_line.pause <= 60:
            raise line.make_error(f"the pause must be within a minute, not {pause}")
        dialogue.append(dialogue_line)
    if not dialogue:
        raise InputError(f"{path}: the dialogue is empty")
    return dialogue


def synthesize_dialogue(dialogue: list[DialogueLine]) -> list[tuple[Turn, Floats]]:
    synthesiser = SpeechSynthesizer()
    utterances = []
    end = 0.0
    for speaker, pause, text in dialogue:
        dry_samples = synthesiser.synthesize_speech(text, *SPEAKER_VOICES[speaker])
        start = round(max(0, end + pause), 2)
        end = round(start + len(dry_samples) / SAMPLE_RATE, 2)
        utterances.append((Turn(start, end, speaker), 0.04 * dry_samples / dry_samples.std()))
    return sorted(utterances, key=lambda pair: pair[0])


def render_dialogue(utterances: list[tuple[Turn, Floats]], seed: int) -> Rendering:
    """Render the speakers seated around a table with four microphones."""
    rng = np.random.default_rng(seed)
    scene = MeetingScene("conference", "table", len(SPEAKER_VOICES))
    venue = generate_venue(scene, rng)
    talkers = {name: Talker(seat, 0, venue.room, rng) for name, seat in zip(SPEAKER_VOICES, venue.seats, strict=True)}
    seconds = math.ceil(max(turn.end for turn, _ in utterances)) + 2
    mix = np.zeros((len(venue.room.mics), to_samples(seconds)), "f")
    for turn, dry_samples in utterances:
        talkers[turn.speaker].render_turn(mix, turn.start, dry_samples)
    add_ventilation_noise(mix, venue, 22, rng)
    add_table_noise(mix, venue, 0.05, rng)
    return Rendering(record_channels(mix, scene.layout, rng), [turn for turn, _ in utterances], seconds)


def main(
    dialogue: Annotated[Path, Argument(help="Lines of: speaker, pause before the turn, words.")],
    out: Annotated[Path, Argument(help="Output directory: demo/demo_d01.wav ..., demo.rttm and demo.uem.")],
    seed: Annotated[int, Option(min=0, help="Random seed of the room, the seats and the noise.")] = 0,
) -> None:
    """Render a dialogue as a meeting with four microphones. A finished one is kept."""
    lines = read_dialogue(dialogue)
    stamp_path = out / f".{MEETING_ID}.stamp"
    inputs = lines, SPEAKER_VOICES, seed
    if not is_up_to_date(stamp_path, inputs, directory.list_rendered_files(out, MEETING_ID)):
        directory.save_meeting(out, MEETING_ID, render_dialogue(synthesize_dialogue(lines), seed))
        write_stamp(stamp_path, inputs, directory.list_rendered_files(out, MEETING_ID))
    speaker_count = len({line.speaker for line in lines})
    mic_count = len(directory.list_microphone_files(out, MEETING_ID))
    print_message(
        f"{out / MEETING_ID}: {speaker_count} speakers, {mic_count} microphones. "
        "The audio is synthetic: eSpeak NG in a simulated room."
    )


if __name__ == "__main__":
    script(main)
