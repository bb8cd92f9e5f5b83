"""Neither a file's level nor a mute button changes how much speech is found. The audio is real."""

import numpy as np
import pytest
import soundfile as sf
from outside import SHARED, needs_shared
from signals import RATE, write_audio_file, write_tables

import diarkit
from diarkit.formats.rttm import read_rttm
from diarkit.timeline import regions_to_mask

pytestmark = needs_shared


def read_clip(name):
    return sf.read(SHARED / f"meetings/real/{name}.flac", 30 * RATE)[0]


def measure_speech_per_half(turns):
    """Return the seconds of speech in each half of a minute."""
    return regions_to_mask([turn[:2] for turn in turns], 6000).reshape(2, -1).sum(axis=1) / 100


def concatenate_quiet_clips():
    first = read_clip("trn03")
    second = read_clip("trn09")
    return np.r_[first / np.abs(first).max() * 10 ** (-39 / 20), second / np.abs(second).max() * 10 ** (-79 / 20)]


@pytest.mark.parametrize(("channels", "min_seconds"), [(1, 27), (2, 20)])
def test_turns_do_not_depend_on_the_gain(channels, min_seconds):
    samples = np.tile(concatenate_quiet_clips(), (channels, 1))
    results = [diarkit.diarize(samples * 10 ** (gain / 20), sample_rate=RATE) for gain in (0, -30, 18, 30)]
    assert measure_speech_per_half(results[0]).min() > min_seconds
    for turns in results[1:]:
        assert diarkit.score({"m": results[0]}, {"m": turns}).overall.der < 1


def test_separate_stages_match_one_run_on_a_quiet_file(tmp_path):
    path = write_audio_file(tmp_path / "m.wav", concatenate_quiet_clips(), subtype="FLOAT")
    diarkit.run_stage("sad", write_tables(tmp_path / "data", wav=[f"m {path}"]), tmp_path / "sad")
    diarkit.run_stage("diarize", tmp_path / "sad", tmp_path / "out")
    assert (tmp_path / "out/rttm").read_text() == diarkit.to_rttm(diarkit.diarize(path), "m")
    assert measure_speech_per_half(read_rttm(tmp_path / "out/rttm")["m"].turns).min() > 27


@pytest.mark.parametrize("tracks", [False, True])
@pytest.mark.parametrize("names", [("trn00", "trn01"), ("trn07", "trn04")])
def test_pauses_are_not_speech_when_channels_are_muted_in_turn(names, tracks):
    silence = np.zeros(30 * RATE)
    sides = np.array([np.r_[read_clip(names[0]), silence], np.r_[silence, read_clip(names[1])]])
    detected = measure_speech_per_half(diarkit.diarize(sides, sample_rate=RATE, tracks=tracks))
    expected = [
        measure_speech_per_half(read_rttm(SHARED / f"meetings/real/{name}.rttm")[name].turns)[0] for name in names
    ]
    np.testing.assert_allclose(detected, expected, atol=5)
    assert (
        detected
        < np.maximum(measure_speech_per_half(diarkit.diarize(sides.sum(axis=0), sample_rate=RATE)), expected) + 2.5
    ).all()
