"""Kinds of conversation that diarizers are known to get wrong, with real voices and noises from ../shared."""

import numpy as np
import pytest
import soundfile
from outside import SHARED, needs_shared
from signals import RATE

import diarkit
from diarkit import Turn

pytestmark = needs_shared
MEETINGS = SHARED / "meetings"


def read_clip(path, seconds, start=0):
    samples = soundfile.read(MEETINGS / path, seconds * RATE, start * RATE, dtype="float32")[0]
    return 0.04 * samples / samples.std()


def simulate_turns(durations, readers=(19, 26)):
    """Return samples and turns: the readers alternate with these `durations` in seconds, over weak white noise."""
    voices = [read_clip(f"voices/{reader}.opus", 60) for reader in readers]
    parts = []
    turns = []
    start = 0.0
    for index, duration in enumerate(durations):
        speaker = index % len(readers)
        parts += [voices[speaker][: round(duration * RATE)], np.zeros(RATE // 2)]
        voices[speaker] = np.roll(voices[speaker], -round(duration * RATE))
        turns.append(Turn(start, start + duration, str(speaker)))
        start += duration + 0.5
    samples = np.concatenate(parts)
    return samples + 7e-4 * np.random.default_rng(0).standard_normal(len(samples)), turns


def diarize(samples, **options):
    return diarkit.diarize(samples, sample_rate=RATE, **options)


def score_turns(reference, turns):
    return diarkit.score({"m": reference}, {"m": turns}).overall


@pytest.mark.parametrize("noise", ["chainsaw", "rain"])
def test_noise_during_speech_adds_no_speaker(noise):
    samples, reference = simulate_turns([6, 5] * 8)
    samples[40 * RATE : 60 * RATE] += 0.3 * read_clip(f"train/noises/{noise}.opus", 20)
    turns = diarize(samples)
    assert len(turns.speakers) == 2 and score_turns(reference, turns).confusion < 3


def test_num_speakers_equal_to_the_estimate_changes_no_turn():
    samples, _ = simulate_turns([3, 2, 4, 3] * 4)
    assert diarize(samples) == diarize(samples, num_speakers=2)


def test_short_answers_are_not_assigned_to_the_other_speaker():
    samples, reference = simulate_turns([5, 0.7, 4, 0.6, 6, 0.8, 4, 5] * 3)
    turns = diarize(samples, num_speakers=2)
    midpoints = [(turn.start + turn.end) / 2 for turn in reference if turn.end - turn.start < 1]
    questions = [turn for turn in turns if turn.speaker == turns[0].speaker]
    assert sum(any(turn.start < time < turn.end for turn in questions) for time in midpoints) <= 1


@pytest.mark.parametrize("seconds", [2, 10, 30])
def test_single_speaker_is_not_split(seconds):
    for reader in 19, 26, 27, 32, 118, 460:
        turns = diarize(read_clip(f"voices/{reader}.opus", seconds, start=20))
        assert len(turns.speakers) == 1 and score_turns([Turn(0, seconds, "one")], turns).der < 25


@pytest.mark.parametrize(("clip", "speaker_count"), [("willh", 2), ("nctdh", 5)])
def test_speakers_are_separated_in_a_real_broadcast(clip, speaker_count):
    turns = diarkit.diarize(MEETINGS / f"web/{clip}.flac")
    assert len(turns.speakers) >= speaker_count
    assert diarkit.score(MEETINGS / f"web/{clip}.rttm", {clip: turns}).overall.confusion < 4
