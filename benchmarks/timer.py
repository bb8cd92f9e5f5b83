"""The benchmark recipe's command timer, with the peak memory that GNU time reports."""

from pathlib import Path
from typing import NamedTuple

from bench.process import ProcessCommand, measure_command


class ResourceUsage(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # the peak of the largest process


def time_command(command: ProcessCommand, directory: Path, one_thread: bool = True) -> ResourceUsage:
    """Run `command` and return its resource usage.

    A child's peak memory starts at its parent's on Linux, so the parent must be a program as small as `time`.
    """
    arguments = ["time", "--format=%M", f"--output={directory / 'kibibytes'}", *command.arguments]
    usage = measure_command(ProcessCommand(arguments, command.cwd), directory / "log", one_thread)
    return ResourceUsage(*usage, int((directory / "kibibytes").read_text()) * 1024 / 1e6)
