import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

LOCAL = Path(__file__).parents[2] / "local"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(LOCAL)
    results = SimpleNamespace(**runpy.run_path(str(LOCAL / "results.py")))


def make_cost(step, cpu, audio=1804, run="a"):
    return results.Cost(step, cpu, audio, 1, 4, run)


def test_cpu_per_hour_pools_meetings_and_sums_steps_without_startup():
    costs = [make_cost("beamform", 11, 904), make_cost("beamform", 21, 904), make_cost("diarize", 6)]
    assert results.compute_cpu_per_hour(costs) == pytest.approx(60 + 10)


def test_cpu_per_hour_is_none_without_work_beyond_startup():
    assert results.compute_cpu_per_hour([]) is None
    assert results.compute_cpu_per_hour([make_cost("diarize", 0.9)]) is None


def test_cpu_ratio_is_none_across_runs():
    ours, peer, earlier = (
        results.SystemResult("data", "x", None, costs=[make_cost("diarize", cpu, run=run)])
        for cpu, run in [(2, "a"), (21, "a"), (21, "b")]
    )
    assert results.compute_cpu_ratio(ours, peer) == pytest.approx(1 / 20)
    assert results.compute_cpu_ratio(ours, earlier) is None
