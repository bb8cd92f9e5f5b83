"""Simulated talkers: the variation of their voices between turns, and their movement in the room."""

import numpy as np
from numpy.random import Generator
from scipy import signal

from diarkit.simulation.room import Room, add_sound
from diarkit.simulation.scenes import MeetingScene
from diarkit.simulation.venue import Venue
from diarkit.timeline import SAMPLE_RATE, Floats


class VoiceReader:
    """A recording of one speaker, read turn by turn. It wraps around at its end."""

    def __init__(self, audio: Floats, rng: Generator) -> None:
        self.audio = audio
        self.rng = rng
        self.cursor = int(rng.integers(len(audio)))
        self.level_db = rng.normal(0, 2.5)

    def read_turn(self, sample_count: int) -> Floats:
        """Return the next `sample_count` samples, with a random level, speed and vocal effort."""
        speed_percent = int(np.clip(np.round(self.rng.normal(100, 1.8)), 95, 105))
        source_samples = sample_count * speed_percent // 100 + 200
        source = self.audio.take(self.cursor + np.arange(source_samples), mode="wrap")
        dry = signal.resample_poly(source, 100, speed_percent)
        self.cursor += source_samples
        effort_db = self.rng.normal(0, 3) - (4 if sample_count < SAMPLE_RATE else 0)
        dry = signal.lfilter([1, -np.clip(0.05 * effort_db, -0.6, 0.6)], 1, dry[:sample_count])
        taper = signal.windows.tukey(sample_count, min(1, 640 / sample_count))
        return dry * taper * 10 ** ((self.level_db + effort_db) / 20)


class Talker:
    """A talker who shifts in the chair, turns their head, and starts `walk_rate` walks per second."""

    def __init__(self, seat: Floats, walk_rate: float, room: Room, rng: Generator) -> None:
        self.walk_rate = walk_rate
        self.room = room
        self.rng = rng
        self.seat = seat
        self.position = seat
        self.destination = seat
        self.head_offset = np.zeros(3)
        self.last_time = 0.0

    def advance_to(self, now: float) -> Floats:
        """Move the talker on to the time `now`, and return the impulse responses from the new head position."""
        elapsed = now - self.last_time
        self.last_time = now
        if self.rng.random() < 1 - np.exp(-self.walk_rate * elapsed):
            target = self.seat[:2] + self.rng.uniform(-1.2, 1.2, 2)
            self.destination = np.array([*np.clip(target, 0.5, self.room.size[:2] - 0.5), 1.6])
        step = self.destination - self.position
        self.position = self.position + step * min(1, 0.5 * elapsed / (float(np.linalg.norm(step)) + 1e-9))
        correlation = np.exp(-elapsed / 30)
        innovation = self.rng.normal(0, [0.1, 0.1, 0.04])
        self.head_offset = correlation * self.head_offset + np.sqrt(1 - correlation**2) * innovation
        to_centre = self.room.size / 2 - self.position
        azimuth = np.arctan2(to_centre[1], to_centre[0]) + self.rng.normal(0, 0.7)
        return self.room.compute_response(self.position + self.head_offset, azimuth)

    def render_turn(self, mix: Floats, start: float, dry: Floats) -> None:
        """Add a turn that begins at `start` seconds to `mix` (mics, samples)."""
        block_samples = SAMPLE_RATE if self.walk_rate else 3 * SAMPLE_RATE
        for offset in range(0, len(dry), block_samples):
            response = self.advance_to(start + offset / SAMPLE_RATE)
            add_sound(mix, int(start * SAMPLE_RATE) + offset, dry[offset : offset + block_samples], response)


def create_talkers(scene: MeetingScene, venue: Venue, rng: Generator, walkers: bool = False) -> list[Talker]:
    """Create the scene's talkers. A lecturer stands at the front, and everybody moves in a coffee break.

    With `walkers`, which the benchmark does not use, the lecturer walks, as does one talker in half the conferences.
    """
    seats = list(venue.seats)
    walk_rates = [1 / 200 if scene.subdomain == "coffee" else 0.0] * scene.speakers
    if scene.subdomain == "lecture":
        seats[0] = np.array([0.9, venue.room.size[1] / 2, 1.65])
        walk_rates[0] = walkers / 15
    elif scene.subdomain == "conference" and scene.layout != "lapel" and rng.random() < 0.5:
        walk_rates[0] = walkers / 300
    return [Talker(seat, rate, venue.room, rng) for seat, rate in zip(seats, walk_rates, strict=True)]
