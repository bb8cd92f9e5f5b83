import os
import time
from functools import partial

import pytest

from diarkit import DiarkitError
from diarkit.parallel.cpus import count_usable_cpus
from diarkit.parallel.launchers.convention import parse_thread_count
from diarkit.parallel.pool import WORKER_KILLED, parallel_map, run_calls


def test_killed_worker_fails_only_its_call():
    calls = {"slow": partial(time.sleep, 1), "dies": partial(os._exit, 1), "next": partial(abs, -2)}
    assert dict(run_calls(calls, 2)) == {"slow": None, "dies": WORKER_KILLED, "next": 2}


@pytest.mark.skipif(count_usable_cpus() < 2, reason="one CPU only")
def test_parallel_map_preserves_order_and_reports_a_killed_worker():
    assert list(parallel_map(lambda delay: __import__("time").sleep(delay) or delay, [0.5, 0, 0.1], 2)) == [0.5, 0, 0.1]
    with pytest.raises(DiarkitError, match="a worker was killed"):
        list(parallel_map(os._exit, [1, 1], 2))


@pytest.mark.parametrize(
    "cmd, expected_count",
    [("run.pl", 1), ("queue.pl --mem 2G -pe smp 4", 4), ("env -u X run.pl --num-threads 2 --num-threads=3", 3)],
)
def test_thread_count_is_parsed_from_launcher_options(cmd, expected_count):
    assert parse_thread_count(cmd.split()) == expected_count
