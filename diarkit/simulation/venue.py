"""A room with its table, chairs and microphones."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from diarkit.simulation.room import Room
from diarkit.simulation.scenes import Layout, MeetingScene
from diarkit.timeline import Floats

MAX_SPEAKERS = 16  # the number of chairs


class Venue(NamedTuple):
    room: Room
    table: Floats  # the centre of the table top
    seats: list[Floats]  # the position of each speaker's mouth


def generate_venue(scene: MeetingScene, rng: Generator, rt60_scale: float = 1) -> Venue:
    size = rng.uniform([5.8, 4.2, 2.6], [8, 5.5, 3.1]) + (1.5 if scene.layout == "wall" else 0) * np.array([1, 1, 0])
    table = np.array([*(size[:2] / 2 + rng.uniform(-0.3, 0.3, 2)), 0.78])
    seats = choose_seats(scene.speakers, table, rng)
    rt60 = rt60_scale * rng.uniform(0.35, 0.75)
    mics = place_microphones(scene.layout, size, table, seats, rng)
    return Venue(Room(size, rt60, mics, rng), table, seats)


def choose_seats(speaker_count: int, table: Floats, rng: Generator) -> list[Floats]:
    """Return mouth positions at adjacent chairs around the table, so that some talkers have similar directions."""
    at_table = [(x, y) for y in (-0.85, 0.85) for x in (-1.2, -0.4, 0.4, 1.2)] + [(1.9, 0), (-1.9, 0)]
    second_row = [(x, y) for x in (0, -1.2, 1.2) for y in (-1.6, 1.6)]
    chairs = [*rng.permutation(at_table), *second_row]
    return [table + np.array([*chair, rng.uniform(0.35, 0.5)]) for chair in chairs[:speaker_count]]


def place_microphones(layout: Layout, size: Floats, table: Floats, seats: list[Floats], rng: Generator) -> Floats:
    """Return (mics, 3) positions. The first is the central microphone, for the SDM condition."""
    if layout == "lapel":
        return np.array(seats) - [0, 0, 0.25]
    if layout in ("array", "ceiling"):
        angle = np.arange(8) * np.pi / 4
        circle = np.stack([np.cos(angle), np.sin(angle), 0 * angle], 1)
        if layout == "array":
            return table + 0.1 * circle
        return rng.uniform(0.2, 0.8, 3).clip([0, 0, 0.95]) * size + 0.04 * circle
    table_mic_count = {"pair": 2, "wall": 2, "phones": 3, "table": 4}[layout]
    x_offsets = [0.1, -0.9, 0.9, -0.4][:table_mic_count]
    mics = [table + np.array([x, rng.uniform(-0.15, 0.15), 0]) for x in x_offsets]
    if layout == "wall":
        t_array = np.array([[-0.2, 0, 0], [0, 0, 0], [0.2, 0, 0], [0, 0, 0.3]])
        mics += list(t_array + np.array([size[0] * 0.4, 0.1, 2.0]))
        mics += list(t_array[:, [1, 0, 2]] + [size[0] - 0.1, size[1] * 0.6, 2.0])
    return np.array(mics)
