from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diarkit.formats.rttm import Annotation
from diarkit.scoring.compare import compare_recording
from diarkit.scoring.tally import Tally, pool_tallies
from diarkit.timeline import Turn


def compute_tally(reference, hypothesis, **protocol):
    return compare_recording(Annotation([Turn(*turn) for turn in reference]), hypothesis, **protocol).tally


def draw_turns(names):
    turn = st.tuples(st.integers(0, 20), st.integers(0, 8), st.sampled_from(names))
    return st.lists(turn.map(lambda t: Turn(t[0], t[0] + t[1], t[2])), max_size=8)


def score_by_brute_force(reference, hypothesis, uem, collar, skip_overlap):
    """Return the error seconds, speaker seconds and summed Jaccard error, trying every mapping second by second."""
    in_uem = set(range(*uem))

    def find_active_seconds(turns, name):
        return in_uem & {t for start, end, speaker in turns if speaker == name for t in range(start, end)}

    ref_sets = [find_active_seconds(reference, name) for name in "abc"]
    hyp_sets = [find_active_seconds(hypothesis, name) for name in "xyz"]
    scored = {
        t
        for t in in_uem
        if not any(edge - collar <= t < edge + collar for turn in reference for edge in turn[:2])
        and not (skip_overlap and sum(start <= t < end for start, end, _ in reference) > 1)
    }
    mappings = [list(zip(ref_sets, order, strict=True)) for order in permutations(hyp_sets)]
    _, correct_seconds = max(
        (sum(len(ref & hyp) for ref, hyp in pairs), sum(len(ref & hyp & scored) for ref, hyp in pairs))
        for pairs in mappings
    )
    total_seconds = sum(max(sum(t in ref for ref in ref_sets), sum(t in hyp for hyp in hyp_sets)) for t in scored)
    jaccard_errors = min(sum(1 - len(ref & hyp) / len(ref | hyp) for ref, hyp in pairs if ref) for pairs in mappings)
    return total_seconds - correct_seconds, sum(len(ref & scored) for ref in ref_sets), jaccard_errors


@settings(deadline=None, derandomize=True, max_examples=200, database=None)
@given(
    draw_turns("abc"),
    draw_turns("xyz"),
    st.tuples(st.integers(0, 9), st.integers(9, 30)),
    st.integers(0, 1),
    st.booleans(),
)
def test_tally_matches_brute_force(reference, hypothesis, uem, collar, skip_overlap):
    tally = compute_tally(reference, hypothesis, uem=[uem], collar=collar, skip_overlap=skip_overlap)
    errors = sum(tally.seconds[part] for part in ("missed", "false", "confused"))
    expected = score_by_brute_force(reference, hypothesis, uem, collar, skip_overlap)
    assert (errors, tally.seconds["speaker"], tally.jaccard_errors) == pytest.approx(expected)


def test_tally_matches_a_worked_example():
    reference = Annotation([Turn(0, 12, "a"), Turn(10, 18, "b")])
    tally, mapping = compare_recording(reference, [Turn(1, 14, "x"), Turn(14, 19, "y"), Turn(30, 31, "z")])
    assert mapping == {"a": "x", "b": "y"}
    assert (tally.der, tally.miss, tally.false_alarm, tally.confusion) == (35, 15, 10, 10)
    assert (tally.speech_miss, tally.speech_false_alarm) == pytest.approx((100 / 18, 200 / 18))
    assert tally.speech_error == pytest.approx(300 / 18)
    assert tally.jer == pytest.approx(100 * (3 / 14 + 5 / 9) / 2)
    assert (tally.reference_speakers, tally.hypothesis_speakers, tally.count_error) == (2, 3, 1)


def test_jer_uses_a_different_mapping_than_der():
    tally = compute_tally([(0, 100, "a"), (100, 104, "b")], [(95, 104, "x")])
    assert tally.seconds["confused"] == 4
    assert tally.jer == pytest.approx(100 * (1 + 5 / 9) / 2)


def test_adjacent_turns_do_not_overlap_after_float_rounding():
    reference = [(0.1, 0.1 + 0.2, "a"), (0.3, 1, "b")]
    assert compute_tally(reference, [(0.1, 0.3, "x"), (0.3, 1, "y")]).der == 0
    assert compute_tally(reference, [], uem=[(0.3, 1)]).reference_speakers == 1


def test_noscore_is_excluded_before_the_mapping_and_nonlex_after():
    reference = [Turn(0, 10, "a")]
    hypothesis = [Turn(0, 7, "x"), Turn(7, 10, "y")]
    assert compare_recording(Annotation(reference, noscore=[(0, 7)]), hypothesis).tally.der == 0
    assert compare_recording(Annotation(reference, nonlex=[(0, 7)]), hypothesis).tally.der == 100


@pytest.mark.parametrize(
    ("nonlex", "words", "expected_seconds"),
    [((4, 5), [], 8), ((0.25, 1), [], 8.5), ((4, 5), [(3, 3.75), (5, 6)], 8.75), ((4, 5), [(3, 6), (3.5, 3.75)], 9)],
)
def test_nonlex_zone_extends_to_the_nearest_word_or_boundary(nonlex, words, expected_seconds):
    reference = Annotation([Turn(0, 10, "a")], nonlex=[nonlex], words=words)
    assert compare_recording(reference, []).tally.seconds["speaker"] == expected_seconds


def test_pooling_sums_times_before_dividing():
    pooled = pool_tallies(
        [
            compute_tally([(0, 9, "a")], [(0, 9, "x")]),
            compute_tally([(0, 1, "a")], []),
            compute_tally([], [(0, 2, "x")]),
        ]
    )
    assert (pooled.der, pooled.jer, pooled.count_error) == (30, 50, 2 / 3)
    assert pool_tallies([]) == Tally()
    assert (Tally().der, Tally().jer, Tally().count_error) == (None, None, None)


def test_der_with_20000_hypothesis_speakers():
    reference = [(n, n + 1, f"r{n % 4}") for n in range(20_000)]
    assert compute_tally(reference, [(n, n + 1, f"h{n}") for n in range(20_000)], collar=0.25).der == pytest.approx(
        99.98
    )
