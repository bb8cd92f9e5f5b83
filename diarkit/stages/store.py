"""The task cache of an output directory: one subdirectory for each result, named after its task."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from diarkit.formats.datadir import WORK_DIRECTORY
from diarkit.stages.task import StageTask, TaskResult

CACHE_DIRECTORY = Path(WORK_DIRECTORY, "results")


def load_cached_results(output_directory: Path) -> Iterator[tuple[str, TaskResult]]:
    """Yield the meeting id and the result of each complete task in `output_directory`, including outdated ones."""
    for directory in (output_directory / CACHE_DIRECTORY).glob("*"):
        result = TaskResult.load(directory)
        if result:
            yield unquote(directory.name.rpartition(".")[0]), result


class TaskStore:
    """The tasks of one stage, with `results` and `failures` by meeting. `pending` tasks have no cached result."""

    def __init__(self, tasks: list[StageTask], output_directory: Path) -> None:
        self.tasks = tasks
        self.output_directory = output_directory
        self._cache_directory = output_directory / CACHE_DIRECTORY
        self.results: dict[str, TaskResult] = {}
        self.failures: dict[str, str] = {}
        self.pending = [task for task in tasks if not self._load_result(task)]

    def get_result_directory(self, task: StageTask) -> Path:
        return self._cache_directory / task.name

    def link_result_file(self, task: StageTask, file_name: str, target: Path) -> None:
        """Hard-link the file `file_name` of the result of `task` to `target`, or else copy it."""
        source = self.get_result_directory(task) / file_name
        target.parent.mkdir(exist_ok=True)
        try:
            os.link(source, target)
        except OSError:  # a file system without hard links
            shutil.copy2(source, target)

    def _load_result(self, task: StageTask) -> bool:
        result = TaskResult.load(self.get_result_directory(task))
        if result:
            self.results[task.meeting] = result
        return result is not None
