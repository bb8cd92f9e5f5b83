import numpy as np
import pytest
from outside import SHARED, needs_shared
from signals import RATE, synthesize_meeting

from diarkit.audio.blocks import audio_from_array
from diarkit.audio.source import open_entry
from diarkit.config import Settings
from diarkit.formats.rttm import read_rttm
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.timeline import regions_to_mask

pytestmark = pytest.mark.parametrize("detector", ["hmm", "lia"])


def run_sad(audio, detector):
    return FrontEnd(MeetingInput(lambda: audio), Settings.from_options({"system": "icsi", "sad": detector})).speech


def test_detection_is_invariant_to_gain(detector):
    samples, turns = synthesize_meeting()
    loud, quiet = (run_sad(audio_from_array(samples * gain, RATE), detector) for gain in (1, 0.01))
    assert (loud != quiet).mean() < 0.01
    assert (loud != regions_to_mask([turn[:2] for turn in turns], len(loud))).mean() < 0.1


@pytest.mark.parametrize("slope", [0, 0.5, 1])
@pytest.mark.parametrize("level", [0, 0.0005, 0.05])
def test_room_noise_holds_no_speech(detector, slope, level):
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(40 * RATE))
    noise = np.fft.irfft(white / np.maximum(np.fft.rfftfreq(40 * RATE, 1 / RATE), 40) ** slope)
    hum = np.sin(2 * np.pi * 50 * np.arange(40 * RATE) / RATE)
    assert not run_sad(audio_from_array(level * (noise / noise.std() + hum), RATE), detector).any()


@needs_shared
def test_real_speech_is_found(detector):
    clip = SHARED / "meetings/real/trn03"
    speech = run_sad(open_entry("r", f"{clip}.flac"), detector)
    reference = regions_to_mask([turn[:2] for turn in read_rttm(clip.with_suffix(".rttm"))["trn03"].turns], len(speech))
    assert (speech != reference).mean() < 0.15
