"""Run the tasks of one stage that have no cached result, and collect the results of all of them."""

import logging
import os
import shutil
import socket
from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from diarkit.audio.source import estimate_entry_duration, is_pipe
from diarkit.datadir.ids import encode_file_name
from diarkit.errors import InputError
from diarkit.formats.atomic import sync_file
from diarkit.formats.datadir import WORK_DIRECTORY
from diarkit.parallel import task as job
from diarkit.parallel.array import cancel_jobs, parse_cmd, partition_by_cost, run_array
from diarkit.parallel.runner import JobConfig, show_progress
from diarkit.stages.store import TaskStore
from diarkit.stages.task import StageTask, TaskResult

log = logging.getLogger(__name__)

COST_PER_MICROPHONE = 0.1  # relative to the duration of the meeting


class TaskBatch(TaskStore):
    """A `TaskStore` that runs its pending tasks."""

    def run(self, jobs: JobConfig, include_log_paths: bool = True) -> None:
        """Run the pending tasks. With `include_log_paths`, each failure's reason ends with the path of its log."""
        cancel_jobs(self.output_directory / WORK_DIRECTORY)  # left over from a run that was killed
        if self.pending:
            self._remove_stale_files()
            with closing(self._run_pending(jobs)) as finished_jobs:
                show_progress(finished_jobs, len(self.pending), self.pending[0].stage)
        for task in self.pending:
            if not self._load_result(task):
                self.failures[task.meeting] = self._read_failure_reason(task, include_log_paths)
        for task in self.tasks:
            for notice in self.results[task.meeting].notices if task.meeting in self.results else ():
                log.warning("%s: %s", task.meeting, notice)

    def prune_cache(self, include_other_meetings: bool) -> None:
        """Remove the outdated results of these meetings, and with `include_other_meetings` all other results."""
        current_names = {task.name for task in self.tasks}
        meetings = {name.rpartition(".")[0] for name in current_names}
        for path in self._cache_directory.glob("*"):
            meeting = path.name.removesuffix(job.FAILURE_SUFFIX).rpartition(".")[0]
            if path.name not in current_names and (include_other_meetings or meeting in meetings):
                _remove_path(path)

    def delete_cache(self) -> None:
        _remove_path(self._cache_directory)

    def _make_job(self, task: StageTask) -> job.RunnableTask:
        log_path = self.output_directory / "log" / f"{task.stage}.{encode_file_name(task.meeting)}.log"
        return job.RunnableTask(
            task.meeting,
            self.get_result_directory(task),
            log_path,
            partial(_write_result, task, task.name),
            TaskResult.load,
        )

    def _remove_stale_files(self) -> None:
        """Remove what earlier runs of the pending tasks left: failures, drafts, broken results and logs."""
        for directory in self._cache_directory, self.output_directory / "log":
            directory.mkdir(parents=True, exist_ok=True)
        names = {task.name for task in self.pending}
        for path in self._cache_directory.iterdir():
            if not names.isdisjoint([path.name.removesuffix(job.FAILURE_SUFFIX), path.name.rpartition("-")[0]]):
                _remove_path(path)
        for task in self.pending:
            _remove_path(self._make_job(task).log_path)

    def _read_failure_reason(self, task: StageTask, include_log_path: bool) -> str:
        failed_job = self._make_job(task)
        message = (
            failed_job.failure_path.read_text("utf-8", "replace").strip() if failed_job.failure_path.exists() else ""
        )
        reason = message or "no result was written; is the disk full?"
        has_log = include_log_path and failed_job.log_path.exists()
        return f"{reason} (log: {failed_job.log_path})" if has_log else reason

    def _run_pending(self, jobs: JobConfig) -> Generator[job.RunnableTask, None, None]:
        tasks = {task.meeting: self._make_job(task) for task in self.pending}
        first_task = self.pending[0]
        job_count = min(jobs.nj, len(tasks))
        costs = estimate_costs(self.pending) if job_count > 1 else dict.fromkeys(tasks, 1.0)
        cmd = parse_cmd(jobs.cmd)
        if cmd:
            groups = [[tasks[key] for key in group] for group in partition_by_cost(costs, job_count)]
            yield from run_array(
                groups, cmd, self.output_directory, WORK_DIRECTORY, f"log/{first_task.stage}_job.JOB.log"
            )
        elif len(self.tasks) == 1 and not any(map(is_pipe, first_task.list_inputs())):
            # Run in process: there is no other meeting to isolate from a crash, and no command to terminate.
            job.run_task(tasks[first_task.meeting], jobs.get_core_count())
            yield tasks[first_task.meeting]
        else:
            core_count = jobs.get_core_count()
            longest_first = [tasks[key] for key in partition_by_cost(costs, 1)[0]]
            yield from job.run_in_pool(longest_first, core_count, thread_count=max(1, core_count // len(tasks)))


def _write_result(task: StageTask, planned_name: str, directory: Path, threads: int, warnings: list[str]) -> None:
    """Execute `task` and save its result in `directory`. Raise InputError if its inputs changed since planning."""
    log.info("%s of %s on %s, from %s", task.stage, task.meeting, socket.gethostname(), task.mics)
    from diarkit.stages.execute import execute_task  # lazy: a fully cached run needs neither SciPy nor numba

    result = execute_task(task, directory, threads)
    if task.compute_name() != planned_name:
        raise InputError("an input file changed while it was being read; run again")
    for path in directory.iterdir():
        sync_file(path)
    result.notices = warnings
    result.save(directory)


def estimate_costs(tasks: list[StageTask]) -> dict[str, float]:
    """Return each meeting's cost, mainly its duration. An unknown one, as of some pipes, is set to the mean."""
    costs = {task.meeting: _estimate_seconds(task) * (1 + COST_PER_MICROPHONE * len(task.mics)) for task in tasks}
    known_costs = [cost for cost in costs.values() if cost] or [1.0]
    mean_cost = sum(known_costs) / len(known_costs)
    return {key: cost or mean_cost for key, cost in costs.items()}


def _estimate_seconds(task: StageTask) -> float:
    audio_seconds = next(filter(None, map(estimate_entry_duration, task.mics.values())), 0.0)
    uem_seconds = sum(end - start for start, end in task.uem or ())
    return min(audio_seconds, uem_seconds) or audio_seconds or uem_seconds


def _remove_path(path: Path) -> None:
    if os.path.isdir(path):  # noqa: PTH112
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
