"""From runs to stages. Runs that agree in their audio and in a stage's settings share that stage."""

import io
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from console import print_message
from stamps import compute_digest

import diarkit
from diarkit.config import STAGE_GROUPS, Options, Settings
from diarkit.formats.conf import format_conf_lines
from diarkit.parallel.cpus import count_usable_cpus
from diarkit.parallel.pool import WORKER_KILLED, run_calls
from diarkit.parallel.runner import JobConfig
from diarkit.stages.stage import run_stage
from papers.runs import Run

STAGES = "beamform", "sad", "diarize"


@dataclass(frozen=True, eq=False)
class PaperJob:
    """One stage on one data directory."""

    stage: str
    data_path: Path
    output_directory: Path
    conf_directory: Path
    run: Run  # the first that needs it
    meeting_count: int

    def __str__(self) -> str:
        options = [
            "--config",
            self.conf_directory / f"{self.run.conf}.conf",
            *format_conf_lines(dict(self.run.overrides)),
        ]
        return shlex.join(map(str, ["diarkit", self.stage, self.data_path, self.output_directory, *options]))

    @property
    def options(self) -> Options:
        return self.run.read_options(self.conf_directory)


def plan_jobs(
    runs: Iterable[Run], data_paths: Iterable[Path], conf_directory: Path, exp_directory: Path
) -> dict[Run, list[PaperJob]]:
    """Return the jobs of each run whose data exists. A shared job writes to the directory of the first such run."""
    data_dirs = {path.name: diarkit.DataDir(path) for path in data_paths}
    jobs_by_digest: dict[str, PaperJob] = {}
    pipelines: dict[Run, list[PaperJob]] = {}
    for run in runs:
        if run.data not in data_dirs:
            continue
        settings = Settings.from_options(run.read_options(conf_directory))
        input_path = data_dirs[run.data].path
        meetings = data_dirs[run.data].meetings.values()
        inputs = [(meeting.id, [*meeting.mics.values()], meeting.uem, meeting.num_speakers) for meeting in meetings]
        is_beamformed = settings.signal.signal == "beam" and run.condition != "SDM"
        for stage in STAGES if is_beamformed else STAGES[1:]:
            output_directory = exp_directory / run.relative_directory / stage
            job = PaperJob(stage, input_path, output_directory, conf_directory, run, len(meetings))
            job = jobs_by_digest.setdefault(
                compute_digest(stage, inputs, settings.get_options(STAGE_GROUPS[stage])), job
            )
            pipelines.setdefault(run, []).append(job)
            input_path = job.output_directory
    return pipelines


def list_stage_jobs(pipelines: Mapping[Run, list[PaperJob]], stage: str) -> list[PaperJob]:
    return list(dict.fromkeys(job for jobs in pipelines.values() for job in jobs if job.stage == stage))


def run_pipelines(pipelines: Mapping[Run, list[PaperJob]], parallelism: JobConfig) -> dict[Path, str]:
    """Run all jobs, and return the error messages by output directory. A job whose input failed is skipped."""
    failures: dict[Path, str] = {}
    for stage in STAGES:
        jobs = list_stage_jobs(pipelines, stage)
        failures |= {job.output_directory: f"it needs {job.data_path}" for job in jobs if job.data_path in failures}
        largest_first = sorted(jobs, key=lambda job: -job.meeting_count)
        ready_jobs = {job.output_directory: job for job in largest_first if job.output_directory not in failures}
        for number, (output_directory, failure) in enumerate(_run_jobs(ready_jobs, parallelism), 1):
            print_message(f"{stage} {number}/{len(ready_jobs)}: {output_directory}{' FAILED' if failure else ''}")
            if failure:
                failures[output_directory] = failure
    return failures


def _run_jobs(jobs: Mapping[Path, PaperJob], parallelism: JobConfig) -> Iterator[tuple[Path, str]]:
    """Yield each job's output directory and error message.

    Locally, `nj` directories run in parallel. With a launcher, they run one at a time, each as an array of `nj` jobs.
    """
    nj = parallelism.nj if parallelism.cmd else min(parallelism.nj, count_usable_cpus())
    worker_count = 1 if parallelism.cmd else max(1, min(nj, len(jobs)))
    calls = {path: partial(_run_job, job, nj // worker_count, parallelism.cmd) for path, job in jobs.items()}
    outcomes = run_calls(calls, worker_count) if worker_count > 1 else ((path, call()) for path, call in calls.items())
    for path, failure in outcomes:
        yield path, "its process was killed; was it out of memory?" if failure is WORKER_KILLED else failure


def _run_job(job: PaperJob, nj: int, cmd: str) -> str:
    """Return the error message, or an empty string on success."""
    stderr = io.StringIO()  # not a terminal, so parallel stages do not draw progress bars over each other
    try:
        with redirect_stderr(stderr):
            run_stage(job.stage, diarkit.DataDir(job.data_path), job.output_directory, job.options, JobConfig(nj, cmd))
    except diarkit.DiarkitError as error:
        return str(error)
    finally:
        for line in stderr.getvalue().splitlines():
            print_message(f"{job.output_directory}: {line}")
    return ""
