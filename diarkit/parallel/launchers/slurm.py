"""Jobs as one Slurm array. Slurm does the scheduling, and on the node the local launcher runs each job."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from diarkit.errors import InputError
from diarkit.parallel.launchers import local
from diarkit.parallel.launchers.convention import JobArray, read_exit_status, run_launcher
from diarkit.parallel.launchers.signals import InterruptFlag
from diarkit.parallel.nfs import refresh_nfs_cache

HELP = """Submit jobs to Slurm as one array, and wait for them. Ctrl-C cancels them.

  --mem SIZE         Memory of each job, such as 2G.
  --num-threads N    CPUs and threads of each job (default: 1).
  --max-jobs-run N   Maximum number of concurrent jobs.
  --gpu N            GPUs of each job.
  Other options go to sbatch as they are: --time 2:00:00, -p short, --account=lab."""
MAX_POLL_INTERVAL_SECONDS = 15  # between squeue calls


def run_slurm(array: JobArray, interrupt: InterruptFlag) -> dict[int, int | None]:
    """Return the exit statuses from the logs, since `sbatch --wait` exits 0 for a task cancelled while pending."""
    for program in "sbatch", "squeue", "scancel":
        if not shutil.which(program):
            raise InputError(f"{program} is not on PATH; without Slurm, use the local launcher")
    options = list(make_sbatch_options(array))
    array.clear_logs()
    job_id, cluster_options = _submit_array(options, _make_batch_script(array))
    try:
        _wait_for_array(job_id, cluster_options, interrupt)
    except BaseException:
        _cancel_array(job_id, cluster_options)
        raise
    if interrupt:
        _cancel_array(job_id, cluster_options)
    for directory in {array.get_log_path(number).parent for number in array.job_numbers}:
        refresh_nfs_cache(directory)
    return {number: read_exit_status(array.get_log_path(number)) for number in array.job_numbers}


def make_sbatch_options(array: JobArray) -> Iterator[str]:
    yield f"--job-name={Path(array.log_template).name.partition('.')[0] or 'job'}"
    yield from ("--nodes=1", "--ntasks=1", f"--cpus-per-task={array.thread_count}")
    for name, value in array.options:
        if name == "--config":
            raise InputError("--config is for Kaldi's slurm.pl; here, give sbatch's own options, such as -p short")
        if name in ("-V", "-sync") or (name in ("--mem", "--gpu") and value == "0"):  # to Slurm, 0 is all the memory
            continue
        if name == "--gpu":
            yield f"--gres=gpu:{value}"
        elif value is None:
            yield name
        else:
            yield from [f"{name}={value}"] if name.startswith("--") else [name, value]
    concurrency_limit = f"%{array.max_concurrent_jobs}" if array.max_concurrent_jobs else ""
    yield f"--array={array.job_numbers[0]}-{array.job_numbers[-1]}{concurrency_limit}"
    # Slurm's messages on time and memory limits go to the job's log, unless a backslash disables the path pattern.
    log_pattern = array.substitute_number(array.log_template.replace("%", "%%"), "%a")
    pattern = Path(str(Path.cwd()).replace("%", "%%"), log_pattern)
    output = os.devnull if "\\" in str(pattern) else pattern
    yield from ("--open-mode=append", f"--output={output}")


def _make_batch_script(array: JobArray) -> str:
    """Return the script for sbatch. It appends to the log, so that a requeued job preserves its first attempt."""
    launcher_command = shlex.join(
        [sys.executable, "-m", local.__name__, *local.APPEND_OPTION, "--num-threads", str(array.thread_count)]
    )
    job_range = f'{array.variable}="$SLURM_ARRAY_TASK_ID"' if array.variable else ""
    job_arguments = shlex.join([array.log_template, *array.command_template])
    return f"#!/bin/sh\nexec {launcher_command} {job_range} {job_arguments}\n"


def _submit_array(options: list[str], script: str) -> tuple[str, list[str]]:
    """Return the array's job id, and the option that selects its cluster."""
    process = _run_slurm_command(["sbatch", "--parsable", *options], script)
    sys.stderr.write(process.stderr)
    job_id, _, cluster_name = process.stdout.strip().rpartition("\n")[2].partition(";")
    if process.returncode or not job_id.isdecimal():
        raise InputError(f"no job was submitted by: {shlex.join(process.args)}")
    return job_id, [f"--clusters={cluster_name}"] if cluster_name else []


def _wait_for_array(job_id: str, cluster_options: list[str], interrupt: InterruptFlag) -> None:
    poll_interval = 0.25
    last_error = ""
    while not interrupt:
        interrupt.sleep(poll_interval)
        poll_interval = min(1.1 * poll_interval, MAX_POLL_INTERVAL_SECONDS)
        process = _run_slurm_command(
            ["squeue", *cluster_options, "--all", "--noheader", "--format=%F", f"--jobs={job_id}"]
        )
        if "Invalid job id" in process.stderr or (not process.returncode and job_id not in process.stdout.split()):
            return
        if process.returncode and process.stderr != last_error:  # jobs outlive a controller that is busy or restarting
            last_error = process.stderr
            print(f"run_slurm: still waiting for job {job_id}, though: {last_error.strip()}", file=sys.stderr)


def _cancel_array(job_id: str, cluster_options: list[str]) -> None:
    process = _run_slurm_command(["scancel", *cluster_options, job_id])
    if process.returncode:
        print(f"run_slurm: could not cancel job {job_id}: {process.stderr.strip()}", file=sys.stderr)
    else:
        print(f"run_slurm: cancelled job {job_id}", file=sys.stderr)


def _run_slurm_command(command: list[str], stdin_text: str = "") -> subprocess.CompletedProcess[str]:
    """Run `command` isolated from Ctrl-C, and from environment defaults that could hide the job or delay its id."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    env.pop("SBATCH_WAIT", None)
    return subprocess.run(
        command, input=stdin_text, env=env, capture_output=True, errors="surrogateescape", start_new_session=True
    )


def main() -> None:
    run_launcher(run_slurm, "run_slurm", HELP)
