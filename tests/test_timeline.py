import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from diarkit import Diarization
from diarkit.timeline import Turn, find_label_runs, mask_to_regions, merge_regions, regions_to_mask, to_activity


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 50))))
def test_mask_round_trip_gives_union_of_regions(pairs):
    regions = [(start / 100, (start + length) / 100) for start, length in pairs]
    assert mask_to_regions(regions_to_mask(regions, 400)) == merge_regions(regions)


def test_mask_clips_regions_to_frame_count():
    assert mask_to_regions(regions_to_mask([(0.5, math.inf), (7, 9)], 100)) == [(0.5, 1.0)]


def test_diarization_numbers_speakers_by_first_appearance():
    speech = np.array([0, 1, 1, 0, 1, 1], bool)
    turns = Diarization.of(to_activity(np.array([2, 2, 0, 2]), speech))
    assert turns == [Turn(0.01, 0.03, "spk01"), Turn(0.04, 0.05, "spk02"), Turn(0.05, 0.06, "spk01")]


def test_label_runs_split_at_label_changes():
    assert find_label_runs(np.array([3, 3, 1, 3])) == [(0, 2), (2, 3), (3, 4)]
    assert find_label_runs(np.array([], int)) == []
