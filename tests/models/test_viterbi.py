from itertools import product

import numpy as np
import pytest

from diarkit.models.viterbi import decode_viterbi
from diarkit.timeline import find_label_runs


def score_path(path, scores, min_frames, costs):
    state_runs = find_label_runs(np.array(path))
    if min(stop - start for start, stop in state_runs) < min_frames:
        return -np.inf
    return scores[np.arange(len(path)), path].sum() - sum(costs[start] for start, _ in state_runs[1:])


@pytest.mark.parametrize("seed", range(24))
def test_viterbi_path_scores_as_the_brute_force_optimum(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(7, 3)).astype("f")
    min_frames = 1 + seed % 4
    costs = rng.uniform(0, seed % 3, 7)
    best_score = max(score_path(path, scores, min_frames, costs) for path in product(range(3), repeat=7))
    assert score_path(decode_viterbi(scores, min_frames, costs), scores, min_frames, costs) == pytest.approx(
        best_score, abs=1e-5
    )


def test_fewer_frames_than_the_minimum_take_one_state():
    assert decode_viterbi(np.array([[1.0, 0], [0, 2]]), 300).tolist() == [1, 1]
    assert decode_viterbi(np.zeros((0, 2)), 3).tolist() == []
