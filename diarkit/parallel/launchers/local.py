"""Jobs on this machine, as Kaldi's run.pl runs them."""

import os
import signal
import subprocess
import time
from collections import deque

from diarkit.parallel.cpus import count_usable_cpus, make_thread_limit_env
from diarkit.parallel.launchers.convention import JobArray, format_log_footer, format_log_header, run_launcher
from diarkit.parallel.launchers.signals import (
    POLL_INTERVAL_SECONDS,
    InterruptFlag,
    signal_process_group,
    to_shell_status,
    wait_for_exit,
)

HELP = """Run jobs on this machine, on at most the CPUs available to this process.

  --num-threads N    Threads of each job, for OpenMP, BLAS and numba (default: 1).
  --max-jobs-run N   Maximum number of concurrent jobs.
  --open-mode append Append to an existing log, as sbatch does.
  Other options, such as --mem 2G, are for a queue, and are ignored."""
APPEND_OPTION = "--open-mode", "append"
KILL_TIMEOUT_SECONDS = 3  # from SIGTERM to SIGKILL


class _LocalJob:
    """A job in a separate process group, so that its subprocesses can be terminated with it."""

    def __init__(self, array: JobArray, number: int) -> None:
        self.number = number
        self.thread_count = array.thread_count
        self.start_time = time.monotonic()
        self.log_path = array.get_log_path(number)
        command = array.get_command(number)
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab" if APPEND_OPTION in array.options else "wb") as log_file:
            log_file.write(format_log_header(command))
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", 'exec "$@"', "run_local", *command],  # the shell logs a missing program
                env=os.environ | make_thread_limit_env(array.thread_count),
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )

    def finish(self) -> int:
        status = to_shell_status(self.process.wait())
        with self.log_path.open("ab") as log_file:
            log_file.write(format_log_footer(status, time.monotonic() - self.start_time, self.thread_count))
        return status


def run_local(array: JobArray, interrupt: InterruptFlag) -> dict[int, int | None]:
    pending_numbers = deque(array.job_numbers)
    max_concurrent_jobs = array.max_concurrent_jobs or len(array.job_numbers)
    if max_concurrent_jobs > 1:
        max_concurrent_jobs = min(max_concurrent_jobs, max(1, count_usable_cpus() // array.thread_count))
    statuses: dict[int, int | None] = dict.fromkeys(array.job_numbers)
    running: list[_LocalJob] = []
    try:
        while (pending_numbers or running) and not interrupt:
            while pending_numbers and len(running) < max_concurrent_jobs:
                running.append(_LocalJob(array, pending_numbers.popleft()))
            time.sleep(POLL_INTERVAL_SECONDS)
            for job in [job for job in running if job.process.poll() is not None]:
                running.remove(job)
                statuses[job.number] = job.finish()
    finally:
        _terminate_jobs(running)
    return statuses


def _terminate_jobs(jobs: list[_LocalJob]) -> None:
    for job in jobs:
        signal_process_group(job.process.pid, signal.SIGTERM)
    deadline = time.monotonic() + KILL_TIMEOUT_SECONDS
    for job in jobs:
        wait_for_exit(job.process, deadline - time.monotonic())
        signal_process_group(job.process.pid, signal.SIGKILL)
    for job in jobs:
        if not job.process.wait():  # it exited 0 on the signal, without finishing
            job.process.returncode = -signal.SIGTERM
        job.finish()


def main() -> None:
    run_launcher(run_local, "run_local", HELP)


if __name__ == "__main__":
    main()
