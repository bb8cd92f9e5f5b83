"""A task and its execution: its log, its warnings, and a result that is committed atomically."""

import logging
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from diarkit.errors import DiarkitError
from diarkit.parallel.pool import WORKER_KILLED, run_calls

log = logging.getLogger("diarkit")

FAILURE_SUFFIX = ".failed"  # the suffix of the file that holds a failed task's error message


@dataclass(frozen=True)
class RunnableTask:
    """A function call that writes a result directory. It is pickled for the process that runs it."""

    label: str  # identifies the task in messages
    result_directory: Path
    log_path: Path
    write_result: Callable[[Path, int, list[str]], None]  # of a temporary directory, a thread count and the warnings
    validate_result: Callable[[Path], object]  # truthy if a directory holds all that `write_result` wrote

    @property
    def is_complete(self) -> bool:
        return bool(self.validate_result(self.result_directory))

    @property
    def failure_path(self) -> Path:
        return self.result_directory.with_name(self.result_directory.name + FAILURE_SUFFIX)

    def record_failure(self, reason: str) -> None:
        with suppress(OSError):  # on a full disk, the missing result still marks the failure
            self.failure_path.write_text(f"{reason}\n", "utf-8", "backslashreplace")


def run_task(task: RunnableTask, thread_count: int = 1) -> None:
    """Write the task's result directory, or its failure file."""
    temporary_directory = task.result_directory.with_name(f"{task.result_directory.name}-{uuid.uuid4().hex[:8]}")
    try:
        with _redirect_log(task.log_path) as warnings:
            temporary_directory.mkdir()
            task.write_result(temporary_directory, thread_count, warnings)
            _commit_result(task, temporary_directory)
    except Exception as error:  # any exception fails only this task
        is_expected = isinstance(error, DiarkitError | OSError)
        task.record_failure(str(error) if is_expected else f"{type(error).__name__}: {error}")
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def run_in_pool(tasks: Sequence[RunnableTask], process_count: int, thread_count: int) -> Iterator[RunnableTask]:
    """Start the tasks in order on this machine, and yield each as it ends."""
    calls = {index: partial(run_task, task, thread_count) for index, task in enumerate(tasks)}
    with closing(run_calls(calls, process_count)) as completed_calls:
        for index, result in completed_calls:
            if result is WORKER_KILLED:
                tasks[index].record_failure("its process was killed, possibly out of memory")
            yield tasks[index]


def _commit_result(task: RunnableTask, temporary_directory: Path) -> None:
    try:
        temporary_directory.rename(task.result_directory)
    except OSError:
        if not task.is_complete:  # else an orphaned job of a killed run finished first, and its result may be in use
            shutil.rmtree(task.result_directory, ignore_errors=True)
            temporary_directory.rename(task.result_directory)


class _TaskLogHandler(logging.FileHandler):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "a", encoding="utf-8")  # a requeued job keeps the log of its first attempt
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.warnings.append(record.getMessage())
        super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """Suppress the traceback for each record. `close` reports a full disk once."""


@contextmanager
def _redirect_log(path: Path) -> Iterator[list[str]]:
    """Redirect diarkit's log to `path` within the block, and yield the list that collects its warnings."""
    handler = _TaskLogHandler(path)
    previous_level = log.level
    previous_propagate = log.propagate
    start_time = time.process_time()
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield handler.warnings
        log.info("done in %.2f CPU seconds", time.process_time() - start_time)
    except Exception as error:
        log.error("%s", error, exc_info=not isinstance(error, DiarkitError))
        raise
    finally:
        log.setLevel(previous_level)
        log.propagate = previous_propagate
        log.removeHandler(handler)
        handler.close()
