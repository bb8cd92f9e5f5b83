"""Render one meeting's channels and turns from a seed."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diarkit.errors import InputError
from diarkit.simulation.noise import add_table_noise, add_ventilation_noise
from diarkit.simulation.recorders import record_channels
from diarkit.simulation.scenes import MeetingScene
from diarkit.simulation.talkers import VoiceReader, create_talkers
from diarkit.simulation.turns import draw_excerpt, reassign_speakers
from diarkit.simulation.venue import generate_venue
from diarkit.simulation.voices import read_speech
from diarkit.timeline import SAMPLE_RATE, Floats, Turn

read_speech_cached = lru_cache(maxsize=30)(read_speech)


@dataclass(frozen=True)
class MeetingSpec:
    """The parameters that determine a meeting. `voices` and `patterns` are the files to draw from; order matters."""

    name: str
    scene: MeetingScene
    seed: int
    seconds: float
    voices: tuple[Path, ...]
    patterns: tuple[Path, ...]
    one_clock: bool = False
    walkers: bool = False
    echo: float = 1  # scales the reverberation time


class Rendering(NamedTuple):
    channels: Iterable[Floats]  # generated lazily; can be iterated only once
    turns: list[Turn]
    seconds: float


def render_meeting(plan: MeetingSpec) -> Rendering:
    scene = plan.scene
    rng = np.random.default_rng([plan.seed, zlib.crc32(plan.name.encode())])
    turns = reassign_speakers(draw_excerpt(plan.patterns, plan.seconds, rng), scene, rng)
    if not turns:
        raise InputError(f"{plan.name}: the {plan.seconds:g} s excerpt has no speech; use a longer one or another seed")
    venue = generate_venue(scene, rng, plan.echo)
    files = [plan.voices[index] for index in rng.permutation(len(plan.voices))[: scene.speakers]]
    talkers = create_talkers(scene, venue, rng, plan.walkers)
    voices = [VoiceReader(read_speech_cached(file), rng) for file in files]

    mix = np.zeros((len(venue.room.mics), int(plan.seconds * SAMPLE_RATE)), "f")
    for start, stop, speaker in turns:
        speech = voices[int(speaker)].read_turn(int((stop - start) * SAMPLE_RATE))
        talkers[int(speaker)].render_turn(mix, start, speech)
    is_coffee_break = scene.subdomain == "coffee"
    add_ventilation_noise(mix, venue, rng.uniform(10, 15) if is_coffee_break else rng.uniform(12, 24), rng)
    add_table_noise(mix, venue, 0.4 if is_coffee_break else 0.12, rng)

    named_turns = [Turn(start, stop, f"{plan.name}_{files[int(speaker)].stem}") for start, stop, speaker in turns]
    return Rendering(record_channels(mix, scene.layout, rng, plan.one_clock), named_turns, plan.seconds)
