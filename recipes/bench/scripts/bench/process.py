"""The command timer: wall time and CPU time."""

import os
import shlex
import time
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import NamedTuple

from console import print_message

from diarkit.errors import DiarkitError
from diarkit.parallel.cpus import make_thread_limit_env

# A program may start more threads all the same, as senko does. Those of OpenMP then spin while they wait for one that
# has lost its core to another job, which can make its CPU time five times as long; so they are set to sleep.
SINGLE_THREAD_ENVIRONMENT = make_thread_limit_env(1) | {"RAYON_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


class ProcessCommand(NamedTuple):
    arguments: list[str]
    cwd: Path | None = None


class Usage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float  # user + system seconds, with all the children that the command waited for


def build_shell_command(line: str, cwd: Path) -> ProcessCommand:
    return ProcessCommand(["bash", "-e", "-o", "pipefail", "-c", line], cwd)


def measure_command(command: ProcessCommand, log: Path, one_thread: bool = True) -> Usage:
    """Run the command with its output appended to `log`. Unless `one_thread` is off, its libraries get one thread."""
    environment = os.environ | (SINGLE_THREAD_ENVIRONMENT if one_thread else {})
    start_time = time.monotonic()
    with log.open("a") as file:
        print(f"# {shlex.join(command.arguments)}", file=file, flush=True)
        child = Popen(command.arguments, cwd=command.cwd, env=environment, stdin=DEVNULL, stdout=file, stderr=file)
        _, status, rusage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            last_line = log.read_text(errors="replace").strip().splitlines()[-1]
            detail = "" if last_line.startswith("# ") else f" ({last_line[:300]})"
            raise DiarkitError(f"exit status {child.returncode}{detail}; see {log}")
        usage = Usage(time.monotonic() - start_time, rusage.ru_utime + rusage.ru_stime)
        print(f"# {usage.cpu_seconds:.2f} CPU s in {usage.wall_seconds:.2f} s", file=file)
    if one_thread and usage.cpu_seconds > 1.2 * usage.wall_seconds + 0.1:
        print_message(
            f"warning: {usage.cpu_seconds:.1f} CPU s in {usage.wall_seconds:.1f} s is more than one thread; see {log}"
        )
    return usage
