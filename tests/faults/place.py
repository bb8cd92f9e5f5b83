"""The workspace of one trial, and the fault-free runs that it is compared with."""

import shutil
import subprocess
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from faults import inputs
from faults.commands import CommandUnderTest, Files
from faults.running import MonitoredProcess


@dataclass
class Workspace:
    template_directory: Path
    directory: Path
    stack: ExitStack

    @property
    def work_directory(self) -> Path:
        return self.directory / "work"

    def apply_change(self, name: str, in_place: bool = False) -> None:
        inputs.apply_change(self.template_directory, name, self.work_directory, in_place)

    def start(self, arguments: Sequence[str], pause_at: str = "") -> MonitoredProcess:
        process = MonitoredProcess(self.directory, arguments, pause_at)
        self.stack.callback(process.kill_all)
        return process


@contextmanager
def create_workspace(template_directory: Path, tmpfs_name: str = "") -> Iterator[Workspace]:
    """Create a workspace. `tmpfs_name` is `work` or `tmp`, to mount a 32 MB tmpfs on that subdirectory."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=template_directory.parent)))
        for name in "work", "tmp":
            (directory / name).mkdir()
        if tmpfs_name:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", directory / tmpfs_name], check=True)
            stack.callback(lambda: subprocess.run(["umount", "--lazy", directory / tmpfs_name], check=True))
        shutil.copytree(template_directory / "work", directory / "work", dirs_exist_ok=True)
        (directory / "work/out").mkdir()
        yield Workspace(template_directory, directory, stack)


class CleanRun(NamedTuple):
    files: Files
    step_counts: dict[str, int]  # keyed by the hook's counter


class CleanRuns:
    """A cache of fault-free runs, each of which is made on first use."""

    def __init__(self, template_directory: Path) -> None:
        self.template_directory = template_directory
        self._runs: dict[object, CleanRun] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def get_run(self, command: CommandUnderTest, change: str = "", mode: str = "") -> CleanRun:
        key = command, change, mode or command.modes[0]
        with self._locks[key]:
            if key not in self._runs:
                self._runs[key] = self._run(*key)
        return self._runs[key]

    def _run(self, command: CommandUnderTest, change: str, mode: str) -> CleanRun:
        with create_workspace(self.template_directory) as workspace:
            if change:
                workspace.apply_change(change)
            process = workspace.start(command.build_arguments(mode)).check_success()
            return CleanRun(
                command.read_output(workspace.work_directory),
                {name: process.count_steps(name) for name in ("steps", "helper-steps")},
            )
