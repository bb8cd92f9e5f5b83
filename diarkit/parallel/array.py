"""Tasks as a Kaldi job array: `$cmd JOB=1:N log/x.JOB.log python -m diarkit.parallel.job TASKS JOB`."""

import heapq
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from diarkit.errors import InputError
from diarkit.parallel.launchers.convention import parse_thread_count
from diarkit.parallel.launchers.signals import wait_for_exit
from diarkit.parallel.nfs import refresh_nfs_cache
from diarkit.parallel.task import FAILURE_SUFFIX, RunnableTask

MIN_POLL_INTERVAL_SECONDS = 0.5  # for the progress bar; the interval grows if listing the results is slow
# These select numerical kernels, and so the last bits of a result. Kaldi's slurm.pl and queue.pl export only PATH.
KERNEL_ENV_VARIABLES = (
    "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS",
    "NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES",
)  # fmt: skip


def parse_cmd(cmd: str) -> list[str]:
    """Split `--cmd` into arguments, with the launcher's path resolved. Return [] if `cmd` is empty."""
    try:
        arguments = shlex.split(cmd)
    except ValueError as error:
        raise InputError(f"--cmd {cmd!r}: {error}") from None
    if not arguments:
        return []
    # diarkit's launchers are installed beside Python, which is not on PATH unless its environment is activated.
    name = os.path.expanduser(arguments[0])  # noqa: PTH111
    program = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if not program:
        raise InputError(f"--cmd: {arguments[0]!r} is not a program on PATH; source path.sh, or give its path")
    return [program, *arguments[1:]]


def partition_by_cost(costs: Mapping[str, float], max_group_count: int) -> list[list[str]]:
    """Partition the keys of `costs` into groups of about equal total cost.

    Keys are assigned in order of decreasing cost, each to the group with the lowest total.
    """
    groups: list[list[str]] = [[] for _ in range(min(max_group_count, len(costs)))]
    loads = [(0.0, 0, index) for index in range(len(groups))]
    for name in sorted(costs, key=lambda name: -costs[name]):
        load, count, index = heapq.heappop(loads)
        groups[index].append(name)
        heapq.heappush(loads, (load + costs[name], count + 1, index))
    return groups


def cancel_jobs(work_directory: Path) -> None:
    """Remove the task files. A running or pending job exits when its task file is missing."""
    for task_directory in work_directory.glob("tasks.*"):
        shutil.rmtree(task_directory, ignore_errors=True)


def run_array(
    groups: list[list[RunnableTask]], cmd: list[str], output_directory: Path, work_subdirectory: str, log_pattern: str
) -> Iterator[RunnableTask]:
    """Run each group as a job, and yield each task as it ends. Success depends on its result, not on an exit status.

    Args:
        cmd: the launcher and its options.
        work_subdirectory: the directory for the task files, relative to `output_directory`.
        log_pattern: the path of the jobs' logs, containing JOB, relative to `output_directory`.
    """
    pending = {task.result_directory.name: task for group in groups for task in group}
    results_directory = groups[0][0].result_directory.parent
    work_directory = output_directory / work_subdirectory
    for stale_log in output_directory.glob(log_pattern.replace("JOB", "*")):
        stale_log.unlink()
    with ExitStack() as stack:
        safe_output = stack.enter_context(_make_shell_safe_path(output_directory))
        python = Path(sys.executable)
        safe_python = stack.enter_context(_make_shell_safe_path(python.parents[1])).joinpath(*python.parts[-2:])
        task_directory = safe_output / work_subdirectory / _write_task_files(groups, work_directory, cmd)
        job_command = [safe_python, "-m", "diarkit.parallel.job", task_directory, "JOB"]
        command = [*cmd, f"JOB=1:{len(groups)}", safe_output / log_pattern, *job_command]
        launcher = stack.enter_context(_start_guarded_launcher(list(map(str, command))))
        stack.callback(cancel_jobs, work_directory)
        poll_interval = MIN_POLL_INTERVAL_SECONDS
        while not wait_for_exit(launcher, poll_interval):
            start_time = time.monotonic()
            finished_names = pending.keys() & _list_finished_tasks(results_directory)
            poll_interval = max(MIN_POLL_INTERVAL_SECONDS, 50 * (time.monotonic() - start_time))
            yield from map(pending.pop, finished_names)
    refresh_nfs_cache(results_directory)
    refresh_nfs_cache((output_directory / log_pattern).parent)
    unfinished_names = pending.keys() - _list_finished_tasks(results_directory)
    for job_number, group in enumerate(groups, 1):
        log_path = output_directory / log_pattern.replace("JOB", str(job_number))
        for task in group:
            if task.result_directory.name in unfinished_names:
                task.record_failure(_describe_unfinished_job(job_number, log_path, launcher.returncode))
    yield from pending.values()


def _write_task_files(groups: list[list[RunnableTask]], work_directory: Path, cmd: list[str]) -> str:
    """Write one file per job into a directory that is unique to this run, and return the directory's name."""
    task_directory = work_directory / f"tasks.{uuid.uuid4().hex[:8]}"
    task_directory.mkdir()
    env = {name: os.environ[name] for name in KERNEL_ENV_VARIABLES if name in os.environ}
    for job_number, group in enumerate(groups, 1):
        content = pickle.dumps((env, Path.cwd(), parse_thread_count(cmd), pickle.dumps(group)))
        (task_directory / str(job_number)).write_bytes(content)
    return task_directory.name


@contextmanager
def _start_guarded_launcher(command: list[str]) -> Iterator[subprocess.Popen]:
    """Run the launcher under the guard process. On exit, wait until the guard has cancelled the remaining jobs."""
    guard_command = [sys.executable, "-m", "diarkit.parallel.launchers.guard"]
    process = subprocess.Popen([*guard_command, *command], stdin=subprocess.PIPE, stdout=2, start_new_session=True)
    try:
        yield process
    finally:
        process.communicate()


def _list_finished_tasks(results_directory: Path) -> set[str]:
    return {path.name.removesuffix(FAILURE_SUFFIX) for path in results_directory.iterdir()}


def _describe_unfinished_job(job_number: int, log_path: Path, launcher_status: int) -> str:
    if log_path.exists():
        return f"job {job_number} was killed or cancelled, or could not run; see {log_path}"
    return (
        f"job {job_number} was cancelled before it started, or never submitted; "
        f"the launcher's exit status was {launcher_status}"
    )


@contextmanager
def _make_shell_safe_path(directory: Path) -> Iterator[Path]:
    """Yield a path to `directory`, through a temporary symlink if necessary, that Kaldi's launchers leave intact.

    They replace JOB textually, and pass the command to bash unquoted.
    """
    for candidate in directory.absolute(), Path(os.path.relpath(directory.resolve())):
        if re.fullmatch(r"[\w./+][\w./+-]*", str(candidate), re.ASCII) and "JOB" not in str(candidate):
            yield candidate
            return
    link = Path(f".diarkit-{uuid.uuid4().hex[:8]}")
    link.symlink_to(directory.absolute())
    try:
        yield link
    finally:
        link.unlink()
