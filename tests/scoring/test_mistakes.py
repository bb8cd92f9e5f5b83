import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diarkit.formats.rttm import Annotation
from diarkit.scoring.compare import compare_recording
from diarkit.scoring.error_segments import ErrorSegment, find_error_segments, find_worst_windows
from diarkit.scoring.sweep import sweep_boundaries
from diarkit.timeline import Turn

TURNS = st.lists(
    st.builds(
        lambda start, duration, speaker: Turn(start / 10, (start + duration) / 10, speaker),
        st.integers(0, 400),
        st.integers(0, 90),
        st.sampled_from("abcd"),
    ),
    max_size=12,
)


def compute_errors(reference, hypothesis, *protocol):
    tally, mapping = compare_recording(Annotation(reference), hypothesis, *protocol)
    return tally, find_error_segments(sweep_boundaries(Annotation(reference), hypothesis, *protocol), mapping)


def test_error_segments_have_the_expected_times_speakers_and_kinds():
    reference = [Turn(0, 12, "a"), Turn(10, 18, "b")]
    hypothesis = [Turn(1, 14, "x"), Turn(14, 19, "y")]
    errors = compute_errors(reference, hypothesis, None, 0, False)[1]
    assert errors == [(0, 1, "a", None), (10, 12, "b", None), (12, 14, "b", "x"), (18, 19, None, "y")]
    assert [error.kind for error in errors] == ["miss", "miss", "confusion", "false_alarm"]


@settings(max_examples=60, deadline=None)
@given(TURNS, TURNS, st.sampled_from([None, [(5, 30)]]), st.sampled_from([0, 0.25]), st.booleans())
def test_error_segments_sum_to_the_tally(reference, hypothesis, uem, collar, skip_overlap):
    tally, errors = compute_errors(reference, hypothesis, uem, collar, skip_overlap)
    for kind, name in ("miss", "missed"), ("false_alarm", "false"), ("confusion", "confused"):
        assert sum(error.end - error.start for error in errors if error.kind == kind) == pytest.approx(
            tally.seconds[name]
        )


@settings(max_examples=40, deadline=None)
@given(TURNS)
def test_worst_window_matches_exhaustive_search(turns):
    errors = [ErrorSegment(start, end, speaker, None) for start, end, speaker in turns if end > start]
    windows = find_worst_windows(errors)
    window_errors = (
        sum(max(min(error.end, t / 10 + 10) - max(error.start, t / 10), 0) for error in errors) for t in range(500)
    )
    seconds = [round(sum(window.seconds.values()), 4) for window in windows]
    assert max(seconds, default=0) == pytest.approx(max(window_errors), abs=1e-3) and seconds == sorted(
        seconds, reverse=True
    )
    assert all(a.end <= b.start + 1e-6 or b.end <= a.start + 1e-6 for a in windows for b in windows if a is not b)
