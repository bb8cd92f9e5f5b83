"""Kaldi's calling convention, `[options] [JOB=1:N] LOG PROGRAM [ARGUMENT...]`, and its log header and footer."""

import os
import re
import shlex
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from diarkit.errors import InputError
from diarkit.parallel.launchers.signals import InterruptFlag

USAGE = "usage: {} [options] [JOB=1:N] LOG PROGRAM [ARGUMENT...]"
HELP_EPILOG = """JOB is replaced by each job's number in LOG, PROGRAM and the arguments.
Nothing else is changed, and no shell reads them: for a pipe, run `bash -c '...'`.
The exit status is 1 if any job failed, and their logs are named."""
JOB_RANGE_PATTERN = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?", re.ASCII)
EXIT_STATUS_PATTERN = re.compile(rb"# Ended \(code (\d+)\) at ")
MAX_LISTED_FAILURES = 10  # further failed jobs are only counted

LauncherOption = tuple[str, str | None]  # the name, and the value if there is one


@dataclass(frozen=True)
class JobArray:
    variable: str  # such as JOB; empty for a single job
    job_numbers: range
    log_template: str
    command_template: list[str]
    thread_count: int
    max_concurrent_jobs: int | None
    options: list[LauncherOption]  # all other options, as given

    def substitute_number(self, template: str, job_number: int | str) -> str:
        return template.replace(self.variable, str(job_number)) if self.variable else template

    def get_log_path(self, job_number: int) -> Path:
        return Path(self.substitute_number(self.log_template, job_number))

    def get_command(self, job_number: int) -> list[str]:
        return [self.substitute_number(argument, job_number) for argument in self.command_template]

    def clear_logs(self) -> None:
        """Remove the logs of an earlier run, whose status would be attributed to a job that never starts."""
        for log_path in map(self.get_log_path, self.job_numbers):
            log_path.parent.mkdir(parents=True, exist_ok=True)
            if log_path.is_file():
                log_path.unlink()


def parse_job_array(arguments: list[str]) -> JobArray:
    remaining = list(arguments)
    options = []
    range_match = None
    while remaining:
        if remaining[0].startswith("-"):
            options.append(_pop_option(remaining))
        elif not range_match and JOB_RANGE_PATTERN.fullmatch(remaining[0]):
            range_match = JOB_RANGE_PATTERN.fullmatch(remaining.pop(0))
        else:
            break
    if len(remaining) < 2:
        raise InputError("give a log file and a program; see --help")
    log_template, *command_template = remaining
    variable = range_match[1] if range_match else ""
    first = int(range_match[2]) if range_match else 1
    last = int(range_match[3] or first) if range_match else 1
    if not 1 <= first <= last or re.fullmatch(r"\w+=[^/]*:[^/]*", log_template):
        job_range = range_match[0] if range_match else log_template
        raise InputError(f"invalid job range {job_range}; expected JOB=FIRST:LAST with 1 <= FIRST <= LAST")
    if last > first and variable not in log_template:
        raise InputError(f"all jobs would write to {log_template}; put {variable} in the log's name")
    return JobArray(
        variable=variable,
        job_numbers=range(first, last + 1),
        log_template=log_template,
        command_template=command_template,
        max_concurrent_jobs=min(_parse_counts(options, "--max-jobs-run"), default=None),
        thread_count=_get_thread_count(options),
        options=[option for option in options if option[0] not in ("--num-threads", "--max-jobs-run")],
    )


def parse_thread_count(cmd: list[str]) -> int:
    """Return the CPUs per job that a launcher's command line requests, as in `queue.pl --num-threads 4`."""
    remaining = list(cmd)
    options = []
    while remaining:
        if remaining[0].startswith("-"):
            options.append(_pop_option(remaining))
        else:  # the launcher, or a program that wraps it
            del remaining[0]
    return _get_thread_count(options)


def _get_thread_count(options: list[LauncherOption]) -> int:
    counts = _parse_counts(options, "--num-threads")
    return counts[-1] if counts else 1


def _pop_option(arguments: list[str]) -> LauncherOption:
    name, equals_sign, value = arguments.pop(0).partition("=")
    if name == "-pe":  # Grid Engine's syntax, which Kaldi's launchers also accept: -pe smp 4, -tc 10, -V
        del arguments[:1]
    name = {"-pe": "--num-threads", "-tc": "--max-jobs-run"}.get(name, name)
    if equals_sign:
        return name, value
    is_flag = name == "-V" or not arguments or arguments[0].startswith("-") or JOB_RANGE_PATTERN.fullmatch(arguments[0])
    return name, None if is_flag else arguments.pop(0)


def _parse_counts(options: list[LauncherOption], name: str) -> list[int]:
    """Return the positive integer value of each occurrence of the option `name`."""
    values = [value or "" for option_name, value in options if option_name == name]
    for value in values:
        if not value.isdecimal() or not int(value):
            raise InputError(f"{name} takes a whole number from 1 up, not {value!r}")
    return list(map(int, values))


def format_log_header(command: list[str]) -> bytes:
    return os.fsencode(f"# {shlex.join(command)}\n# Started at {time.ctime()} on {socket.gethostname()}\n#\n")


def format_log_footer(status: int, seconds: float, thread_count: int) -> bytes:
    """Return the last lines of a log, with the fields that Kaldi's tools parse."""
    accounting = f"# Accounting: time={seconds:.0f} threads={thread_count}"
    return f"{accounting}\n# Ended (code {status}) at {time.ctime()}, elapsed time {seconds:.0f} seconds\n".encode()


def read_exit_status(log_path: Path) -> int | None:
    """Return the exit status of the last attempt in a job's log, or None if that attempt did not finish."""
    try:
        with log_path.open("rb") as file:
            file.seek(max(0, log_path.stat().st_size - 4096))
            statuses = EXIT_STATUS_PATTERN.findall(file.read().rpartition(b"# Started at ")[2])
    except OSError:
        return None
    return int(statuses[-1]) if statuses else None


def run_launcher(
    run_jobs: Callable[[JobArray, InterruptFlag], dict[int, int | None]], name: str, description: str
) -> NoReturn:
    """Run a launcher's command line. `run_jobs` returns each job's exit status, or None if it did not finish."""
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(USAGE.format(Path(sys.argv[0]).name), description, HELP_EPILOG, sep="\n\n")
        sys.exit()
    interrupt = InterruptFlag()
    try:
        array = parse_job_array(sys.argv[1:])
        statuses = run_jobs(array, interrupt)
    except InputError as error:
        sys.exit(f"{name}: {error}")
    except OSError as error:
        sys.exit(f"{name}: {error.filename}: {error.strerror}")
    if interrupt:
        sys.exit(128 + interrupt.signal_number)
    failed_numbers = [number for number in array.job_numbers if statuses[number] != 0]
    if not failed_numbers:
        sys.exit()
    lines = [f"{name}: {len(failed_numbers)} of {len(array.job_numbers)} jobs failed"]
    for number in failed_numbers[:MAX_LISTED_FAILURES]:
        lines.append(f"  job {number} {_describe_failure(statuses[number], array.get_log_path(number))}")
    if len(failed_numbers) > MAX_LISTED_FAILURES:
        lines.append(f"  and {len(failed_numbers) - MAX_LISTED_FAILURES} more")
    sys.exit("\n".join(lines))


def _describe_failure(status: int | None, log_path: Path) -> str:
    if status is not None:
        return f"ended with status {status}; see {log_path}"
    return f"was killed; see {log_path}" if log_path.exists() else f"never started, so there is no {log_path}"
