"""fusion, end to end. The voices are eSpeak's, or real ones where ../shared is available."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
import soundfile
from dialogue import synthesize_dialogue
from outside import SHARED, needs_shared
from signals import RATE, write_audio_file, write_tables

import diarkit
from diarkit import Turn
from diarkit.clustering import initialization
from diarkit.formats.ark import read_matrix
from diarkit.formats.rttm import format_rttm_lines, read_rttm
from diarkit.resegmentation import resegmenter


def generate_noise(shape, level=1e-3, seed=0):
    return level * np.random.default_rng(seed).standard_normal(shape)


def simulate_array(people, delays, mic_count=4):
    """Mix (people, samples). `delays` has each person's delay between adjacent microphones, in samples."""
    channels = [
        sum(np.roll(source, mic * delay) for source, delay in zip(people, delays, strict=True))
        for mic in range(mic_count)
    ]
    return np.array(channels) + generate_noise((mic_count, len(people[0])))


def diarize(samples, **options):
    return diarkit.diarize(samples, sample_rate=RATE, **options)


def count_speakers(turns):
    return len({turn.speaker for turn in turns})


def score_turns(reference, turns):
    return diarkit.score({"m": reference}, {"m": turns}).overall


def measure_overlap(turns):
    return sum(max(min(first.end, second.end) - second.start, 0) for first, second in combinations(turns, 2))


@cache
def read_voice(reader):
    samples = soundfile.read(SHARED / f"meetings/voices/{reader}.opus", dtype="float32")[0]
    return 0.05 * samples / samples.std()


def simulate_conversation(readers, seconds, overlap_seconds=0.0):
    """Return (people, samples) of real voices in turns of 3 to 6 s, and the turns."""
    rng = np.random.default_rng(0)
    people = np.zeros((len(readers), seconds * RATE), np.float32)
    turns = []
    start = 1
    while start + 6 < seconds:
        speaker = len(turns) % len(readers)
        duration = int(rng.integers(3, 7))
        span = np.arange(int(start * RATE), int(start * RATE) + duration * RATE)
        people[speaker, span] = read_voice(readers[speaker]).take(span - span[0] + span[0] // len(readers), mode="wrap")
        turns.append(Turn(start, start + duration, str(readers[speaker])))
        start += duration + (-overlap_seconds or 1)
    return people, turns


@pytest.mark.slow
@pytest.mark.parametrize("mic_count", [1, 2, 8, 64])
def test_two_speakers_are_found_with_any_microphone_count(mic_count):
    people, reference = synthesize_dialogue()
    turns = diarize(simulate_array(people, (3, -5), mic_count))
    assert count_speakers(turns) == 2
    assert score_turns(reference, turns).der < 12


def test_speakers_in_the_same_direction_are_not_merged():
    people, reference = synthesize_dialogue()
    assert score_turns(reference, diarize(simulate_array(people, (4, 4)))).der < 12


@pytest.mark.parametrize("bounds", [{"num_speakers": 1}, {"num_speakers": 5}, {"min_speakers": 3}, {"max_speakers": 1}])
def test_bounds_are_met(bounds):
    assert count_speakers(diarize(simulate_array(synthesize_dialogue()[0], (3, -5)), **bounds)) == next(
        iter(bounds.values())
    )


def test_speakers_and_bounds_hold_across_blocks(monkeypatch):
    monkeypatch.setattr(initialization, "BLOCK_SEGMENTS", 25)
    people, reference = synthesize_dialogue()
    samples = simulate_array(np.tile(people, 3), (3, -5))
    offsets = [index * (people.shape[1] / RATE) for index in range(3)]
    reference = [Turn(start + offset, end + offset, name) for offset in offsets for start, end, name in reference]
    assert score_turns(reference, diarize(samples)).der < 12
    assert count_speakers(diarize(samples, num_speakers=4)) == 4


@pytest.mark.slow
@pytest.mark.parametrize("mic_count", [1, 4])
def test_turns_do_not_depend_on_nj(monkeypatch, mic_count):
    monkeypatch.setattr(initialization, "BLOCK_SEGMENTS", 25)
    monkeypatch.setattr(resegmenter, "BLOCK_FRAMES", 400)
    samples = simulate_array(np.tile(synthesize_dialogue()[0], 4), (3, -5), mic_count)
    turns = diarize(samples)
    assert turns == diarize(samples, nj=2) and count_speakers(turns) == 2


@pytest.mark.slow
@needs_shared
def test_speakers_of_concatenated_meetings_are_not_merged(monkeypatch):
    monkeypatch.setattr(initialization, "BLOCK_SEGMENTS", 50)
    first_people, first_turns = simulate_conversation([19, 26], 130)
    second_people, second_turns = simulate_conversation([32, 460], 80)
    recordings = [
        first_people.sum(axis=0) + generate_noise(130 * RATE),
        second_people.sum(axis=0) + generate_noise(80 * RATE, 4e-3),
    ]
    reference = first_turns + [Turn(start + 130, end + 130, name) for start, end, name in second_turns]
    turns = diarize(np.concatenate(recordings))
    assert count_speakers(turns) == 4 and score_turns(reference, turns).confusion < 2


def test_music_and_impulse_noise_add_no_speaker():
    people, reference = synthesize_dialogue()
    time = np.arange(10 * RATE) / RATE
    notes = 220 * 2 ** (np.array([0, 4, 7, 12, 7, 4, 5, 9])[(time * 2).astype(int) % 8] / 12)
    tune = sum(np.sin(2 * np.pi * n * np.cumsum(notes) / RATE) / n**2 for n in range(1, 8)) * np.exp(-4 * (time % 0.5))
    samples = np.concatenate([0.1 * tune, people.sum(axis=0)])
    samples[15 * RATE :][:4000] += generate_noise(4000, 0.6) * np.exp(-np.arange(4000) / 800)
    turns = diarize(samples + generate_noise(len(samples)))
    assert count_speakers(turns) == 2
    assert score_turns([Turn(start + 10, end + 10, name) for start, end, name in reference], turns).der < 15


@pytest.mark.parametrize("channels", [1, 4])
def test_room_noise_is_no_speech(channels):
    rumble = np.cumsum(generate_noise((channels, 20 * RATE), 1e-4), axis=1)
    assert diarize(rumble + generate_noise(rumble.shape, 0.01, seed=1)) == []


def test_separate_stages_store_the_streams_and_give_the_same_turns(tmp_path, cli):
    path = write_audio_file(tmp_path / "m.wav", simulate_array(synthesize_dialogue()[0], (3, -5)))
    data = write_tables(tmp_path / "data", wav=[f"m {path}"])
    for stage in "beamform", "sad", "features", "diarize":
        diarkit.run_stage(stage, data, tmp_path / stage)
        data = tmp_path / stage
    assert (data / "rttm").read_text() == cli("run", path).stdout == diarkit.to_rttm(diarkit.diarize(path), "m")
    posteriors, spatial = (
        read_matrix((tmp_path / f"features/{name}.scp").read_text().split()[1]) for name in ("heard", "space")
    )
    assert len(posteriors) == len(spatial) == -(-soundfile.info(path).frames // 160 // 2)
    assert np.allclose(posteriors[:, :3].sum(axis=1), 1) and spatial.shape[1] > 1


def test_overlapping_given_segments_are_all_labelled(tmp_path):
    people, reference = synthesize_dialogue()
    path = write_audio_file(tmp_path / "m.wav", simulate_array(people, (3, -5), 1))
    cuts = [
        (round(time, 2), round(min(time + 0.7, end), 2))
        for start, end, _ in reference
        for time in np.arange(start, end - 0.1, 0.5)
    ]
    segments = [f"m-{index:03} m {start} {end}" for index, (start, end) in enumerate(cuts)]
    data = write_tables(tmp_path / "data", wav=[f"m {path}"], segments=segments, rttm=format_rttm_lines("m", reference))
    diarkit.run_stage("diarize", data, tmp_path / "out")
    scores = score_turns(reference, read_rttm(tmp_path / "out/rttm")["m"].turns)
    assert scores.speech_error < 0.5 and scores.der < 5


@needs_shared
def test_overlap_is_found_unless_exclusive():
    people, reference = simulate_conversation([19, 26, 32], 120, overlap_seconds=1)
    samples = simulate_array(people, (3, -5, 9))
    turns = diarize(samples)
    exclusive = diarize(samples, exclusive=True)
    assert measure_overlap(turns) > 0.6 * measure_overlap(reference) and measure_overlap(exclusive) == 0
    assert score_turns(reference, turns).der < 10


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(("readers", "seconds"), [([27], 600), ([118, 460], 30), ([118, 460], 1500)])
def test_speaker_count_does_not_depend_on_the_duration(readers, seconds):
    people, _ = simulate_conversation(readers, seconds)
    assert count_speakers(diarize(simulate_array(people, [0] * len(readers), 1))) == len(readers)


@needs_shared
def test_moving_speaker_is_not_split():
    people, reference = simulate_conversation([19, 26], 180)
    positions = np.arange(people.shape[1]) * 7 // people.shape[1]
    turns = diarize(
        simulate_array([*(people[0] * (positions == index) for index in range(7)), people[1]], [*range(3, 10), -5])
    )
    assert count_speakers(turns) == 2 and score_turns(reference, turns).confusion < 2


@needs_shared
def test_speaker_who_changes_position_in_silence_is_not_split():
    people, _ = simulate_conversation([19, 26], 180)
    is_early = np.arange(people.shape[1]) < 90 * RATE
    assert (
        count_speakers(diarize(simulate_array([people[0] * is_early, people[0] * ~is_early, people[1]], (3, 9, -5))))
        == 2
    )


@needs_shared
def test_successive_speakers_in_one_position_are_not_merged():
    people, _ = simulate_conversation([19, 26], 180)
    is_early = np.arange(people.shape[1]) < 90 * RATE
    assert count_speakers(diarize(simulate_array([people[0] * is_early, people[1] * ~is_early], (3, 3)))) == 2
