"""The `--nj` and `--cmd` options, and the progress bar of a stage."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from diarkit.errors import SettingsError
from diarkit.parallel.array import parse_cmd
from diarkit.parallel.cpus import count_usable_cpus
from diarkit.parallel.task import RunnableTask

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobConfig:
    """The number of jobs and their launcher. Neither affects the result."""

    nj: int = 1
    cmd: str = ""

    def __post_init__(self) -> None:
        if self.nj < 1:
            raise SettingsError(f"--nj takes a whole number from 1 up, not {self.nj}")
        parse_cmd(self.cmd)

    def get_core_count(self) -> int:
        """Return `nj`, limited to the CPUs that are available to this process."""
        core_count = min(self.nj, count_usable_cpus()) if self.nj > 1 else 1
        if core_count < self.nj:
            log.warning("--nj %d is cut to %d, the number of CPUs available to this process", self.nj, core_count)
        return core_count


def show_progress(finished_tasks: Iterable[RunnableTask], task_count: int, title: str) -> None:
    """Wait for all tasks, with a progress bar if stderr is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        for _ in finished_tasks:
            pass
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        for _ in progress.track(finished_tasks, total=task_count, description=title):
            pass
