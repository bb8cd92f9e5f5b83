import numpy as np
import pytest
from signals import RATE, synthesize_meeting

from diarkit.audio.blocks import audio_from_array
from diarkit.config import SadSettings, Settings
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.sad.durations import apply_durations
from diarkit.sad.energy import design_matched_filter
from diarkit.timeline import mask_to_regions, regions_to_mask


def detect_energy_speech(samples):
    audio = audio_from_array(samples, RATE)
    return FrontEnd(MeetingInput(lambda: audio), Settings.from_options({"system": "icsi", "sad": "energy"})).speech


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.01, 0), (1, 0.2)])
def test_energy_detector_finds_the_turns_at_any_level(gain, offset):
    samples, turns = synthesize_meeting()
    np.testing.assert_allclose(
        mask_to_regions(detect_energy_speech(samples * gain + offset)), [turn[:2] for turn in turns], atol=0.1
    )


def test_digital_silence_does_not_turn_noise_into_speech():
    samples = np.concatenate([synthesize_meeting(noise=0.01)[0][0], np.zeros(20 * RATE)])
    assert len(mask_to_regions(detect_energy_speech(samples))) == len(synthesize_meeting()[1])


def test_speech_between_digital_silences_is_found():
    samples, turns = synthesize_meeting(noise=0)
    speech = detect_energy_speech(samples)
    assert (speech ^ regions_to_mask([turn[:2] for turn in turns], len(speech))).mean() < 0.03


@pytest.mark.parametrize("seconds", [0, 0.3, 90])
@pytest.mark.parametrize("level", [0, 0.01])
def test_silence_and_steady_noise_hold_no_speech(seconds, level):
    assert not detect_energy_speech(np.random.default_rng(0).normal(0, level, int(seconds * RATE))).any()


def test_matched_filter_has_31_antisymmetric_taps():
    taps = design_matched_filter()
    assert len(taps) == 31
    np.testing.assert_allclose(taps, -taps[::-1], atol=1e-9)


def test_duration_rules_bridge_then_drop_then_pad():
    speech = regions_to_mask([(1, 1.2), (1.4, 1.6), (3, 3.2), (4.5, 5)], 500)
    settings = SadSettings(min_silence=0.3, min_speech=0.4, padding=0.1)
    assert mask_to_regions(apply_durations(speech, settings)) == [(0.9, 1.7), (4.4, 5)]
