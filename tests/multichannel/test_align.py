import re
from functools import cache

import numpy as np
import pytest
import soxr
from signals import RATE, synthesize_meeting

from diarkit.audio.blocks import audio_from_array
from diarkit.audio.views import StackedAudio
from diarkit.multichannel.gcc_phat import probe_delays
from diarkit.multichannel.sync.align import align_recordings

DELAYS = np.array([[0, 40, -25], [0, -60, 30], [0, 10, 70]])  # (talker, microphone), as on a table


@cache
def simulate_room(seconds, seed=0, consecutive=False):
    """Return (3, samples) noise bursts as syllables of three talkers, who alternate or, if `consecutive`, talk once."""
    rng = np.random.default_rng(seed)
    turn_samples = 5 * RATE
    loudness = np.repeat(rng.random(seconds * 10, "f") ** 3, RATE // 10)
    sound = 0.1 * rng.standard_normal(seconds * RATE, "f") * loudness
    signals = 0.003 * rng.standard_normal((3, len(sound)), "f")
    for start in range(RATE // 2, len(sound) - turn_samples, turn_samples):
        talker = 3 * start // len(sound) if consecutive else rng.integers(3)
        for row, delay in zip(signals, DELAYS[talker], strict=True):
            row[start + delay : start + delay + turn_samples - RATE] += sound[start : start + turn_samples - RATE]
    return signals


def simulate_recorder(samples, ppm=0, rate=RATE):
    if ppm or rate != RATE:
        samples = soxr.resample(samples, RATE, rate * (1 + ppm / 1e6), "LQ")
    return audio_from_array(samples, rate)


def align_parts(*parts, tracks=False):
    return align_recordings(StackedAudio(parts, "abc"[: len(parts)]), tracks)


def measure_alignment_errors(mics, channel, expected, start, stop):
    """Return the lags of `channel` against `expected`, in samples, at points from `start` to `stop` seconds."""
    starts = np.linspace(start * RATE, stop * RATE - 8192, 30, dtype=int)
    lags, heights = probe_delays(mics.select_channel(channel), audio_from_array(expected, RATE), starts, starts)
    assert np.count_nonzero(heights) >= 28
    return lags[heights != 0]


@pytest.mark.parametrize(
    ("start_seconds", "ppm", "rate"), [(250.3, 200, 8000), (3.01, -200, RATE), (0, 50, RATE), (0.2, 0, RATE)]
)
def test_align_recovers_offset_and_drift(start_seconds, ppm, rate, caplog):
    signals = simulate_room(330 if start_seconds > 99 else 120)
    mics = align_parts(
        simulate_recorder(signals[0]), simulate_recorder(signals[1, int(start_seconds * RATE) :], ppm, rate)
    )
    lags = measure_alignment_errors(mics, 1, signals[1], start_seconds + 1, signals.shape[1] / RATE - 1)
    assert np.abs(lags).max() <= 62 and np.ptp(lags) <= 3  # a constant within the talkers' own delays cannot be known
    np.testing.assert_array_equal(mics.read(0, RATE)[0], signals[0, :RATE])
    match = re.search(r"b is aligned: it started (\S+) s .* (\S+) ppm (fast|slow)", caplog.text)
    assert float(match[1]) == pytest.approx(start_seconds, abs=0.02)
    assert float(match[2]) * (1 if match[3] == "fast" else -1) == pytest.approx(ppm, abs=3)


def test_align_keeps_first_clock_when_first_file_starts_last_and_stops_first(caplog):
    signals = simulate_room(120)
    mics = align_parts(simulate_recorder(signals[0, 30 * RATE : 90 * RATE]), simulate_recorder(signals[1], 100))
    assert abs(mics.samples - 90 * RATE) < 99
    assert np.abs(measure_alignment_errors(mics, 1, signals[1, 30 * RATE :], 0, 89)).max() <= 65
    assert "30.00 s before a" in caplog.text and "put first the file that started first" in caplog.text


def test_align_matches_recorders_transitively():
    signals = simulate_room(120)
    mics = align_parts(
        *map(simulate_recorder, [signals[0, : 50 * RATE], signals[1, 25 * RATE : 90 * RATE], signals[2, 60 * RATE :]])
    )
    assert np.abs(measure_alignment_errors(mics, 2, signals[2], 61, 119)).max() <= 130


@pytest.mark.parametrize("paused", [0, 1])
def test_align_handles_pause_in_either_recorder(paused, caplog):
    signals = simulate_room(120)
    cut = np.delete(signals, np.s_[52 * RATE : 59 * RATE], axis=1)
    mics = align_parts(simulate_recorder((signals, cut)[1 - paused][0]), simulate_recorder((signals, cut)[paused][1]))
    for span in [(1, 51), (60, 119)] if paused else [(1, 51), (53, 112)]:
        assert np.abs(measure_alignment_errors(mics, 1, (cut, signals)[paused][1], *span)).max() <= 62
    assert "paused" in caplog.text


@pytest.mark.parametrize(
    "signals",
    [
        simulate_room(120),
        simulate_room(120, 1, consecutive=True),
        synthesize_meeting(3)[0],
        simulate_room(120)[:, : 3 * RATE],
    ],
)
def test_align_returns_synchronous_microphones_unchanged(signals, caplog):
    mics = StackedAudio(
        [*map(simulate_recorder, signals[:2]), simulate_recorder(-signals[2, : signals.shape[1] // 2])], "abc"
    )
    assert align_recordings(mics) is mics and not caplog.text


@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize("kind", ["shares no sound", "steady noise", "is silent"])
def test_align_excludes_unmatched_file(index, kind, caplog):
    if kind == "shares no sound":
        other = simulate_room(60, 7)[0]
    else:
        other = np.random.default_rng(0).normal(0, 0.1 if kind == "steady noise" else 0.0, 60 * RATE)
    parts = [simulate_recorder(channel) for channel in simulate_room(120)[:2, : 60 * RATE]]
    parts.insert(index, simulate_recorder(other))
    block = align_parts(*parts).read(0, 60 * RATE)
    np.testing.assert_array_equal(np.delete(block, index, axis=0), simulate_room(120)[:2, : 60 * RATE])
    assert not block[index].any()
    assert re.search(f"{'abc'[index]} is left out: .*{kind}", caplog.text)
    assert ("times are those of b" in caplog.text) == (index == 0)


def test_align_shifts_late_track_but_keeps_echoed_and_unmatched_tracks():
    signals = simulate_room(120)
    parts = (
        simulate_recorder(signals[0]),
        simulate_recorder(np.roll(signals[1], RATE // 4)),
        simulate_recorder(simulate_room(60, 7)[0]),
    )
    assert align_parts(*parts, tracks=True).parts == parts
    shifted = align_parts(parts[0], simulate_recorder(signals[1, 9 * RATE :]), tracks=True)
    assert np.abs(measure_alignment_errors(shifted, 1, signals[1], 10, 119)).max() <= 62


def test_align_keeps_far_field_microphone_with_incoherent_phase():
    near = simulate_room(60)[0]
    rng = np.random.default_rng(1)
    far = np.convolve(np.abs(near), np.ones(160) / 160, "same") * rng.standard_normal(len(near))
    mics = StackedAudio([simulate_recorder(near), simulate_recorder(far)], "ab")
    assert align_recordings(mics) is mics
    assert align_parts(simulate_recorder(near), simulate_recorder(simulate_room(60, seed=5)[0])).parts[1].samples == 0


@pytest.mark.parametrize("milliseconds", [21, -26, 32])
def test_align_removes_channel_skew_without_warning(milliseconds, caplog):
    signals = simulate_room(60)
    mics = align_parts(simulate_recorder(signals[0]), simulate_recorder(np.roll(signals[1], 16 * milliseconds)))
    assert np.abs(measure_alignment_errors(mics, 1, signals[1], 1, 55)).max() <= np.abs(DELAYS).max()
    assert not caplog.text
