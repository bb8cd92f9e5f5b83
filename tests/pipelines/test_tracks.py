from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from signals import RATE, synthesize_voice, write_audio_file

import diarkit
from diarkit import Turn

TURNS = [
    Turn(1, 8, "ann"), Turn(6, 12, "bob"), Turn(14, 19, "cy"), Turn(21, 30, "ann"), Turn(24, 25.5, "cy"),
    Turn(32, 39, "bob"), Turn(40.5, 44, "ann"),
]  # fmt: skip
NAMES = ["ann", "bob", "cy"]
NOISE = 3e-4 * np.random.default_rng(1).standard_normal((4, 46 * RATE))


@cache
def make_dry_tracks():
    """Return tracks as conferencing software writes them, with digital silence between each person's turns."""
    rng = np.random.default_rng(0)
    tracks = np.zeros((3, 46 * RATE))
    for start, end, name in TURNS:
        tracks[NAMES.index(name), int(start * RATE) : int(end * RATE)] = synthesize_voice(name, end - start, rng)
    return tracks


def make_lapel_tracks():
    return (
        make_dry_tracks()
        + 0.2 * (np.roll(make_dry_tracks(), (1, 40), (0, 1)) + np.roll(make_dry_tracks(), (2, 70), (0, 1)))
        + NOISE[:3]
    )


def diarize(tracks, **options):
    return diarkit.diarize(np.array(tracks), sample_rate=RATE, tracks=True, **{"system": "icsi"} | options)


def compute_error_rate(turns, reference=TURNS):
    """Return the time that has a wrong name or is missed, in percent. Unlike DER, it maps no speakers."""
    names = {f"ch{number}": name for number, name in enumerate(NAMES, 1)}
    actual, expected = (
        {
            (names.get(speaker, speaker), frame)
            for start, end, speaker in side
            for frame in range(round(100 * start), round(100 * end))
        }
        for side in (turns, reference)
    )
    return 100 * len(actual ^ expected) / len(expected)


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.03, 4, 0.5)])
@pytest.mark.parametrize("make_tracks", [make_dry_tracks, make_lapel_tracks])
def test_each_turn_is_found_once_including_overlap(make_tracks, gains, caplog):
    assert compute_error_rate(diarize(make_tracks() * np.array(gains)[:, None])) < 3
    assert not caplog.text


@pytest.mark.parametrize(("echo_delay", "gain"), [(0.12, 0.5), (0.45, 1.5)])
def test_loudspeaker_echo_is_attributed_to_its_source_track(echo_delay, gain):
    tracks = make_dry_tracks() + NOISE[:3]
    tracks[2] += gain * np.roll(make_dry_tracks()[0] + make_dry_tracks()[1], int(echo_delay * RATE))
    assert compute_error_rate(diarize(tracks)) < 4


@pytest.mark.parametrize(("before", "after"), [(0, 1), (0.25, 1), (1, 0)])
def test_changing_echo_gain_is_tracked(before, after):
    turns = [Turn(start, start + 4.5, NAMES[start // 5 % 2]) for start in range(0, 120, 5)]
    rng = np.random.default_rng(0)
    tracks = 3e-4 * np.random.default_rng(1).standard_normal((2, 120 * RATE))
    for start, end, name in turns:
        tracks[NAMES.index(name), start * RATE : int(end * RATE)] += synthesize_voice(name, end - start, rng)
    tracks[1] += np.repeat([before, after], 60 * RATE) * np.roll(tracks[0], RATE // 10)
    assert compute_error_rate(diarize(tracks), turns) < 5


def test_adjacent_speakers_with_strong_crosstalk_are_separated(caplog):
    sources = make_dry_tracks()[:2]
    tracks = (sources + 0.7 * np.roll(sources[::-1], 30, axis=1) + NOISE[:2]) * [[1], [0.3]]
    assert compute_error_rate(diarize(tracks, system="fusion"), [turn for turn in TURNS if turn.speaker != "cy"]) < 10
    assert not caplog.text


@pytest.mark.parametrize(
    "extra",
    [
        lambda: 0 * NOISE[3],
        lambda: NOISE[3],
        lambda: make_lapel_tracks()[1],
        lambda: make_dry_tracks().sum(axis=0),
        lambda: [3, 1, 2] @ make_dry_tracks() + 20 * NOISE[3],
    ],
    ids=["silence", "noise", "copy", "mix", "a listener's lapel"],
)
def test_track_without_a_speaker_gets_no_turn(extra, caplog):
    assert compute_error_rate(diarize([*make_lapel_tracks(), extra()])) < 3
    assert caplog.messages == ["track ch4 has no speech of its own: it is silent, or holds only what other tracks hold"]


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_monologue_is_assigned_to_the_track_with_the_best_snr(order):
    tracks = np.array([make_dry_tracks()[0] + NOISE[0], 10 * (0.2 * np.roll(make_dry_tracks()[0], 40) + NOISE[1])])
    assert {turn.speaker for turn in diarize(tracks[order])} == {f"ch{order.index(0) + 1}"}


def test_track_with_two_speakers_logs_a_warning(caplog):
    diarize([make_dry_tracks()[2], make_dry_tracks()[0] + make_dry_tracks()[1] + NOISE[0]])
    assert len(caplog.messages) == 1 and "track ch2 seems to hold several voices" in caplog.text
    assert "plain file" in caplog.text


def test_bounds_exclusive_and_uem(caplog):
    turns = diarize(make_lapel_tracks(), exclusive=True, num_speakers=2, uem=[(0, 31)])
    assert all(before.end <= after.start for before, after in pairwise(turns))
    assert sum(turn.end - turn.start for turn in turns) == pytest.approx(25, abs=0.6)
    assert "cannot be met: each track is one, and 3 hold speech" in caplog.text


def test_files_name_the_speakers_and_may_be_stereo_or_short(tmp_path):
    paths = [
        write_audio_file(tmp_path / "ann.wav", [make_dry_tracks()[0], -make_dry_tracks()[0]]),
        write_audio_file(tmp_path / "bob.flac", [0 * make_dry_tracks()[1], make_dry_tracks()[1]]),
        write_audio_file(tmp_path / "cy.wav", make_dry_tracks()[2, : 26 * RATE]),
    ]
    turns = diarkit.diarize(paths, tracks=True, system="icsi")
    assert compute_error_rate(turns) < 3 and {turn.speaker for turn in turns} == set(NAMES)


def test_given_speech_is_all_kept_and_nothing_else(tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "wav.scp").write_text(f"m {write_audio_file(tmp_path / 'm.wav', make_lapel_tracks())}\n")
    (data / "meeting2layout").write_text("m tracks\n")
    (data / "segments").write_text("u m 15 19.4\n")
    diarkit.run_stage("diarize", data, tmp_path / "out", system="icsi")
    assert (tmp_path / "out/rttm").read_text() == diarkit.to_rttm([Turn(15, 19.4, "ch3")], "m")


@pytest.mark.parametrize("length", [0, 100, 3 * RATE])
def test_silent_tracks_give_no_turns(length):
    assert diarize(np.zeros((2, length))) == []
