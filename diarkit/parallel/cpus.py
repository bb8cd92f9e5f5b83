"""The number of CPUs available to this process, and the thread limits of its child processes."""

import atexit
import gc
import math
import os
from collections.abc import Iterator
from pathlib import Path

THREAD_POOL_PREFIXES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
CPU_ALLOCATION_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS")  # NSLOTS is Grid Engine's


def make_thread_limit_env(thread_count: int) -> dict[str, str]:
    """Return environment variables that limit the thread pools of a process that has not yet imported NumPy."""
    names = [*(f"{prefix}_NUM_THREADS" for prefix in THREAD_POOL_PREFIXES), "VECLIB_MAXIMUM_THREADS"]
    return dict.fromkeys(names, str(thread_count))


def tune_memory_management() -> None:
    """Reduce the time spent in malloc and garbage collection. It is process-wide, so for diarkit's processes only."""
    bytes(24 << 20)  # glibc then retains freed blocks up to this size, which causes fewer page faults
    gc.set_threshold(20_000)  # importing numba and SciPy creates many objects, and little garbage
    atexit.register(gc.freeze)  # skips the collection at exit


def count_usable_cpus() -> int:
    """Return the minimum of the CPU affinity, the scheduler's allocation and the cgroup quotas."""
    affinity_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    values = [os.environ.get(name, "") for name in CPU_ALLOCATION_VARIABLES]
    allocations = [int(value) for value in values if value.isdecimal()]
    return max(1, min([affinity_count, *allocations[:1], *read_cgroup_quotas()]))


def read_cgroup_quotas(
    membership_path: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """Yield the quota, in CPUs, of each cgroup (version 2 or 1) that contains this process."""
    for line in _read_fields(membership_path):
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            for group in Path(name), *Path(name).parents:
                directory = root / controllers / str(group).lstrip("/")
                quota_and_period = _read_fields(directory / "cpu.max") or [
                    *_read_fields(directory / "cpu.cfs_quota_us"),
                    *_read_fields(directory / "cpu.cfs_period_us"),
                ]
                if len(quota_and_period) == 2 and quota_and_period[0].isdecimal():
                    quota, period = map(int, quota_and_period)
                    yield math.ceil(quota / period)


def _read_fields(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []
