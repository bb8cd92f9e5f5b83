import kaldiio
import numpy as np
import pytest
from signals import RATE, get_delay_samples, synthesize_meeting

import diarkit
from diarkit import run_stage
from diarkit.audio.blocks import audio_from_array
from diarkit.config import DelaySettings
from diarkit.multichannel.delay_features import choose_reference_channel, compute_delay_features


@pytest.mark.parametrize("options", [{}, {"delay_weight": 0.1}, {"delay_weight": 1}, {"resegment": "none"}])
def test_lia_separates_two_speakers(options):
    samples, reference = synthesize_meeting(3)
    turns = diarkit.diarize(samples, sample_rate=RATE, system="lia", max_speakers=2, **options)
    assert diarkit.score(reference, turns).overall.confusion < 3


def test_lia_signal_is_the_sum_of_the_channels():
    samples = synthesize_meeting(3)[0]
    signal = diarkit.beamform(samples, sample_rate=RATE, system="lia").samples
    assert np.corrcoef(signal, samples.sum(axis=0))[0, 1] > 0.9999


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("seconds", [2, 47])
def test_num_speakers_is_met(count, seconds):
    turns = diarkit.diarize(
        synthesize_meeting()[0][:, : seconds * RATE], sample_rate=RATE, system="lia", num_speakers=count
    )
    assert len({turn.speaker for turn in turns}) == count


def test_delay_features_are_the_planted_delays():
    samples, turns = synthesize_meeting(3)
    mics = audio_from_array(samples, RATE)
    delays = compute_delay_features(mics, np.ones(mics.frames, bool), 480, DelaySettings(delay_reference="first"))
    for start, end, name in turns:
        turn_delays = delays[round(start * 100) + 40 : round(end * 100) - 40] * RATE / 1000
        assert np.abs(turn_delays - [get_delay_samples(name, 1), get_delay_samples(name, 2)]).max() <= 1


def test_reference_channel_is_the_best_correlated():
    noisy = synthesize_meeting(3)[0] + np.random.default_rng(0).normal(
        0, [[0.05], [0.05], [0]], synthesize_meeting(3)[0].shape
    )
    assert choose_reference_channel(audio_from_array(noisy, RATE), np.ones(4700, bool), 480, DelaySettings()) == 2


@pytest.mark.slow
def test_delays_are_stored_in_feats_ark_and_omitted_for_one_channel(data, tmp_path, caplog):
    options = {"system": "lia", "delay_weight": 0.1}
    feats = run_stage("features", data, tmp_path / "feats", **options)
    assert {key.split("--")[0]: matrix.shape[1] for key, matrix in kaldiio.load_ark(f"{feats.path}/feats.ark")} == {
        "m1": 23,
        "m10": 21,
    }
    staged, direct = (
        run_stage("diarize", source, tmp_path / name, **options) for name, source in [("a", feats), ("b", data)]
    )
    assert (staged.path / "rttm").read_text() == (direct.path / "rttm").read_text()
    assert "m10: one channel has no delays" in caplog.text


def test_oracle_segments_are_scored_as_oracle_speech(data, tmp_path):
    with pytest.raises(diarkit.FailedMeetings, match="m10 failed: delays need two channels"):
        run_stage("diarize", data, tmp_path / "out", system="lia", oracle_segments=True)
    scores = diarkit.score(data, tmp_path / "out", allow_partial=True)
    assert (scores.overall.der, scores.protocol.speech) == (0, "oracle")


def test_lia_option_is_rejected_by_another_system():
    with pytest.raises(diarkit.SettingsError, match="for --system lia"):
        diarkit.diarize(np.zeros(9), sample_rate=RATE, system="icsi", delay_weight=0.1)
