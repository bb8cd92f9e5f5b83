import numpy as np
import pytest
from signals import RATE

from diarkit.audio.blocks import audio_from_array
from diarkit.multichannel.gcc_phat import GccPeaks, GccWindows, find_gcc_peaks, track_delays


@pytest.mark.parametrize("delay", [-200, -3, 0, 41])
@pytest.mark.parametrize("parts", [1, 4])
def test_gcc_highest_peak_is_at_planted_delay(delay, parts):
    sound = np.random.default_rng(0).normal(0, 0.1, 2 * RATE)
    mics = audio_from_array([sound, np.roll(sound, delay)], RATE)
    peaks = find_gcc_peaks(mics, 0, np.ones(2), np.arange(8) >= 2, GccWindows(8000, 4000, parts), 480, 8)
    assert peaks.lags[1, 2:, 0].tolist() == [delay] * 6
    assert peaks.heights[1, 2:, 0].min() > 0.8
    assert (np.diff(peaks.heights[1], axis=1) <= 0).all()
    assert not peaks.heights[:, :2].any()


def track_one_channel(lags, heights, threshold=0.1, percent=0, continuity=0.5):
    peaks = GccPeaks(np.array([lags], np.int16), np.array([heights], np.float32))
    return track_delays(peaks, threshold, percent, continuity)[:, 0].tolist()


def test_track_delays_keeps_previous_delay_in_noise():
    lags = [[90], [5], [-70], [30]]
    heights = [[0.02], [0.5], [0.05], [0.5]]
    assert track_one_channel(lags, heights) == [5, 5, 5, 30]
    assert track_one_channel(lags, heights, threshold=0, percent=50) == [5, 5, 5, 30]


def test_track_delays_follows_one_of_two_talkers_with_continuity():
    lags = [[5, 40], [40, 5], [5, 40]]
    heights = [[0.5, 0.4]] * 3
    assert track_one_channel(lags, heights) == [5, 5, 5]
    assert track_one_channel(lags, heights, continuity=0) == [5, 40, 5]
