import json

import numpy as np
import pytest
from scipy import stats

import diarkit
from diarkit.formats.rttm import format_rttm_lines
from diarkit.scoring import significance


def test_intervals_and_p_values_have_their_nominal_coverage(monkeypatch):
    """Meetings differ in length and, with a long tail, in difficulty. Both systems have a true DER of 15."""
    monkeypatch.setattr(significance, "RESAMPLE_COUNT", 1000)
    rng = np.random.default_rng(0)
    hits = []
    for _ in range(1000):
        times = rng.uniform(600, 3000, (20, 1)).repeat(2, axis=1)
        errors = 0.15 * times * np.exp(rng.normal(-0.125, 0.5, (20, 1)) + rng.normal(-0.02, 0.2, (20, 2)))
        (der_interval, _), (_, difference_interval) = significance.compute_bootstrap_intervals(errors, times, rng)
        p_value = significance.compute_sign_flip_p_values(100 * errors / times.sum(axis=0), rng)[1]
        hits.append(
            [
                der_interval[0] < 15 < der_interval[1],
                difference_interval[0] < 0 < difference_interval[1],
                p_value >= 0.05,
            ]
        )
    assert np.mean(hits, axis=0) == pytest.approx([0.95] * 3, abs=0.03)


def test_p_value_matches_scipy():
    contributions = np.random.default_rng(1).uniform(1, 2, (10, 2)) + np.array([0, 0.2])
    expected = stats.permutation_test(
        contributions.T, lambda a, b: a.sum() - b.sum(), permutation_type="samples"
    ).pvalue
    assert significance.compute_sign_flip_p_values(contributions, np.random.default_rng(0))[1] == pytest.approx(
        expected, abs=0.015
    )


def test_score_command_detects_a_small_consistent_gain(tmp_path, cli):
    for name, ends in ("ref", [100] * 10), ("old", range(40, 90, 5)), ("new", range(41, 91, 5)):
        lines = [format_rttm_lines(f"m{n}", [diarkit.Turn(0, end, "a")])[0] for n, end in enumerate(ends)]
        (tmp_path / name).write_text("\n".join(lines))
    statistics = json.loads(cli("score", "ref", "old", "new", "--json", cwd=tmp_path).stdout)["significance"]
    low, high = statistics["old"]["interval"]
    assert 25 < low < statistics["new"]["der"] < statistics["old"]["der"] < high < 50 and statistics["old"]["p"] is None
    assert statistics["new"]["difference_interval"] == pytest.approx([-1, -1]) and statistics["new"]["p"] < 0.005
    table = cli("score", "ref", "old", "new", cwd=tmp_path).stdout
    assert f"{low:.2f} to {high:.2f}" in table and "-1.00 to -1.00" in table
    scores = {name: diarkit.score(tmp_path / "ref", tmp_path / name) for name in ("old", "new")}
    assert (
        diarkit.significance(scores)["new"].p == statistics["new"]["p"] != diarkit.significance(scores, seed=1)["new"].p
    )


def test_single_meeting_has_a_difference_and_no_interval():
    scores = {str(end): diarkit.score([(0, 10, "a")], [(0, end, "a")]) for end in (8, 9)}
    assert diarkit.significance(scores)["9"] == significance.Significance(10, None, -10)
