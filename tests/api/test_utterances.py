import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import diarkit
from diarkit import Turn
from diarkit.timeline import regions_to_mask
from diarkit.transcripts.utterances import group_into_utterances


def make_utterances(turns, pauses=(), max_length=10, max_gap=0.5):
    power = ~regions_to_mask(pauses, 100_000) + 0.0
    return list(
        group_into_utterances(
            [Turn(*turn) for turn in turns], lambda start, stop: power[start:stop], max_length, max_gap
        )
    )


def test_short_gaps_are_bridged_unless_another_turn_starts():
    assert make_utterances([(0, 2, "a"), (2.5, 4, "a"), (4.6, 5, "a")]) == [(0, 4, "a"), (4.6, 5, "a")]
    assert make_utterances([(0, 2, "a"), (2.1, 2.4, "b"), (2.5, 4, "a")]) == [
        (0, 2, "a"),
        (2.5, 4, "a"),
        (2.1, 2.4, "b"),
    ]


def test_long_utterance_is_split_at_the_longest_gap_or_a_pause():
    assert make_utterances([(0, 4, "a"), (4.4, 8, "a"), (8.1, 12, "a")]) == [(0, 4, "a"), (4.4, 12, "a")]
    (_, end, _), (start, _, _) = make_utterances([(0, 15, "a")], pauses=[(6, 6.05), (8, 8.2)])
    assert start == end == pytest.approx(8.1, abs=0.02)


@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(1, 4000), st.sampled_from("ab"))), st.floats(1, 30))
def test_utterances_cover_all_speech_within_max_length(rows, max_length):
    turns = [(start / 100, (start + length) / 100, speaker) for start, length, speaker in rows]
    utterances = make_utterances(turns, max_length=max_length)
    assert all(0 < end - start <= max_length + 1e-6 for start, end, _ in utterances)
    for speaker in "ab":
        turn_mask = regions_to_mask([turn[:2] for turn in turns if turn[2] == speaker], 14000)
        utterance_mask = regions_to_mask(
            [utterance[:2] for utterance in utterances if utterance.speaker == speaker], 14000
        )
        assert not (turn_mask & ~utterance_mask).any()


@pytest.mark.slow
@pytest.mark.parametrize("linked", [False, True])
def test_utterances_command_writes_a_valid_directory_with_the_same_speakers(data, tmp_path, cli, linked):
    hyp = diarkit.run_stage("diarize", data, tmp_path / "exp")
    hyp = diarkit.link(hyp, tmp_path / "linked") if linked else hyp
    cli("utterances", hyp.path, tmp_path / "asr", "--max-length", 3, "--nj", 2)
    cli("validate", tmp_path / "asr")
    output = diarkit.DataDir(tmp_path / "asr")
    assert np.subtract(output.segments.ends, output.segments.starts).max() < 3.001
    assert output.table("spk2utt").ids == hyp.table("spk2utt").ids
    assert (output.path / "text").read_text().split() == output.segments.ids
    assert "--max-length takes" in cli("utterances", hyp.path, tmp_path / "asr", "--max-length", 0, status=1).stderr
