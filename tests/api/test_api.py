import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from signals import RATE, synthesize_meeting

import diarkit
from diarkit.audio.blocks import InMemoryAudio
from diarkit.config import Settings
from diarkit.pipelines.meeting_audio import MeetingInput


def test_diarize_distinguishes_two_speakers():
    samples, reference = synthesize_meeting()
    scores = diarkit.score(reference, diarkit.diarize(samples, sample_rate=RATE))
    assert scores.overall.der < 5


def test_no_turn_ends_after_the_audio():
    samples = synthesize_meeting()[0][:, : 5 * RATE + 159]
    assert diarkit.diarize(samples, sample_rate=RATE)[-1].end == 5


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("length", [0, 1, 4800, 5 * RATE])
def test_silence_gives_no_turns(channels, length):
    assert diarkit.diarize(np.zeros((channels, length)), sample_rate=RATE) == []


def test_run_stage_preserves_logging_and_thread_settings(mono, tmp_path):
    def get_global_state():
        loggers = [logging.getLogger(), logging.getLogger("diarkit")]
        threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return threads, [(log.level, log.propagate, list(log.handlers)) for log in loggers]

    diarkit.diarize(synthesize_meeting()[0], sample_rate=RATE)
    with threadpoolctl.threadpool_limits(2):
        before = get_global_state()
        diarkit.run_stage("diarize", mono, tmp_path / "out")
        assert get_global_state() == before


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"audio": np.zeros(9)}, diarkit.InputError),
        ({"audio": []}, diarkit.InputError),
        ({"audio": "missing.wav"}, diarkit.AudioError),
        ({"audio": np.full(9, np.nan), "sample_rate": RATE}, diarkit.AudioError),
        ({"audio": np.zeros(9), "sample_rate": RATE, "speakers": 2}, diarkit.SettingsError),
        ({"audio": np.zeros(9), "sample_rate": RATE, "speech": "reference"}, diarkit.InputError),
        ({"audio": np.zeros(9), "sample_rate": RATE, "uem": [(2, 1)]}, diarkit.InputError),
    ],
)
def test_diarize_raises_typed_errors(arguments, error):
    with pytest.raises(error):
        diarkit.diarize(**arguments)


def test_threads_compute_the_streams_of_their_meetings_at_the_same_time():
    barrier = threading.Barrier(2, timeout=20)
    audio = InMemoryAudio(np.zeros((1, 16000), np.float32))

    def open_mics():
        barrier.wait()
        return audio

    front_ends = [diarkit.FrontEnd(MeetingInput(open_mics), Settings.from_options({})) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda front_end: len(front_end.speech), front_ends)) == [100, 100]
