"""Meetings in a measured room: each speaker is convolved with the impulse responses of one position in it."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import signal

from diarkit.simulation.meeting import Rendering, read_speech_cached
from diarkit.simulation.noise import generate_bursts
from diarkit.simulation.room import add_sound
from diarkit.simulation.scenes import MeetingScene
from diarkit.simulation.talkers import VoiceReader
from diarkit.simulation.turns import draw_excerpt, reassign_speakers
from diarkit.timeline import SAMPLE_RATE, Floats, Turn

MEASURED_SCENE = MeetingScene("conference", "array", 4)
LEAD_SAMPLES = 32  # kept before the direct sound
TAIL_START_SAMPLES = 800  # from the direct sound to the diffuse tail
TARGET_RMS = 0.02  # of the first microphone


class SpatialSource(NamedTuple):
    """One speaker's contribution to a meeting."""

    voice: Floats  # (samples,), the dry signal
    response: Floats  # (mics, taps), with the gains of the recording

    def compute_image(self) -> Floats:
        """Return the (mics, samples) source image at the microphones."""
        return signal.oaconvolve(self.voice[None], self.response, axes=1)[:, : len(self.voice)]


def remove_latency(response: Floats) -> Floats:
    """Trim the equipment's latency from a (mics, taps) `response`; it would delay the speech against its labels."""
    return response[:, max(int(np.abs(response).argmax(axis=1).min()) - LEAD_SAMPLES, 0) :]


def render_measured(
    name: str, responses: Sequence[Floats], seed: int, seconds: float, voices: Sequence[Path], patterns: Sequence[Path]
) -> tuple[Rendering, dict[str, SpatialSource]]:
    """Render four speakers, each with one of the (mics, taps) `responses`. Also return their sources, by name."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    turns = reassign_speakers(draw_excerpt(patterns, seconds, rng), MEASURED_SCENE, rng)
    files = [voices[index] for index in rng.permutation(len(voices))[: MEASURED_SCENE.speakers]]
    positions = rng.permutation(len(responses))[: MEASURED_SCENE.speakers]
    speaker_responses = [remove_latency(responses[index]).astype("f") for index in positions]
    readers = [VoiceReader(read_speech_cached(file), rng) for file in files]
    names = [f"{name}_{file.stem}" for file in files]
    dry = np.zeros((MEASURED_SCENE.speakers, int(seconds * SAMPLE_RATE)), "f")
    for start, stop, speaker in turns:
        speech = readers[int(speaker)].read_turn(int((stop - start) * SAMPLE_RATE))
        dry[int(speaker), int(start * SAMPLE_RATE) :][: len(speech)] += speech

    mix = sum(SpatialSource(*source).compute_image() for source in zip(dry, speaker_responses, strict=True))
    assert isinstance(mix, np.ndarray)
    noise = _generate_diffuse_noise(speaker_responses, mix.shape[1], rng)
    mix += noise * np.float32(mix[0].std() * 10 ** (-rng.uniform(12, 24) / 20))
    for start, burst in generate_bursts(mix.shape[1], 0.12, rng):
        add_sound(mix, start, burst, speaker_responses[rng.integers(len(speaker_responses))])
    gains = (TARGET_RMS / mix[0].std() * 10 ** (rng.normal(0, 1, (len(mix), 1)) / 20)).astype("f")
    noise_rms = TARGET_RMS * 10 ** (-rng.uniform(32, 40) / 20)
    channels = (np.clip(row + rng.normal(0, noise_rms, len(row)), -1, 1) for row in gains * mix)
    sources = {
        speaker: SpatialSource(voice, gains * response)
        for speaker, voice, response in zip(names, dry, speaker_responses, strict=True)
    }
    named_turns = [Turn(start, stop, names[int(speaker)]) for start, stop, speaker in turns]
    return Rendering(channels, named_turns, seconds), sources


def _generate_diffuse_noise(responses: Sequence[Floats], sample_count: int, rng: Generator) -> Floats:
    """Return (mics, samples) ventilation noise with an RMS of 1, convolved with the responses' diffuse tails."""
    noise = np.zeros((len(responses[0]), sample_count), "f")
    for response in responses:
        rumble = signal.lfilter([0.436], [1, -0.9], rng.standard_normal(sample_count)).astype("f")
        tail = response[:, TAIL_START_SAMPLES:]
        noise += SpatialSource(rumble, tail / np.linalg.norm(tail)).compute_image()
    return noise / noise[0].std()
