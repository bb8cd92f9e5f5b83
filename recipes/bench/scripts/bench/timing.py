"""Running jobs from scratch, in parallel, and timing them net of start-up."""

import json
import shutil
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from console import print_message
from joblib import Parallel, delayed
from results import Cost
from stamps import compute_digest, is_up_to_date, write_stamp

from bench.clips import read_duration, write_clip
from bench.process import measure_command
from bench.programs import Beamformer, DiarkitStage, Program
from diarkit.audio.source import compute_fingerprint
from diarkit.datadir.reader import DataDir
from diarkit.errors import DiarkitError
from diarkit.formats.text import write_lines

WARM_UP_AUDIO_SECONDS = 60  # enough for every part of a system to run, and be compiled
STARTUP_AUDIO_SECONDS = 4
STARTUP_BUDGET_CPU_SECONDS = 10  # after which start-up is not measured again


class TimedJob(NamedTuple):
    program: Program
    data_path: Path
    directory: Path  # for out/, log and cost.json

    @property
    def output_directory(self) -> Path:
        return self.directory.absolute() / "out"

    @property
    def step(self) -> str:
        if isinstance(self.program, DiarkitStage):
            return self.program.name
        return "beamform" if isinstance(self.program, Beamformer) else "diarize"


def run_program(job: TimedJob, data: DataDir, output_directory: Path) -> float:
    """Return the CPU seconds of one run. `output_directory` must be new, or the program might reuse earlier output."""
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    usage = measure_command(job.program.build_command(data, output_directory), job.directory / "log")
    job.program.collect_output(data, output_directory)
    return usage.cpu_seconds


def measure_startup(job: TimedJob, data: DataDir, max_repeats: int) -> tuple[float, float]:
    """Return the median CPU seconds on a very short clip, after a warm-up on a longer one, and the clip's duration."""
    trials_directory = job.directory.absolute() / "trials"
    meeting = next(iter(data.meetings.values()))
    write_clip(trials_directory / "long", meeting, WARM_UP_AUDIO_SECONDS)
    clip_seconds = write_clip(trials_directory / "short", meeting, STARTUP_AUDIO_SECONDS)
    run_program(job, DataDir(trials_directory / "long"), trials_directory / "warm-up/out")
    cpu_times: list[float] = []
    while len(cpu_times) < max_repeats and sum(cpu_times) < STARTUP_BUDGET_CPU_SECONDS:
        output_directory = trials_directory / f"{len(cpu_times)}/out"
        cpu_times.append(run_program(job, DataDir(trials_directory / "short"), output_directory))
    shutil.rmtree(trials_directory)
    return statistics.median(cpu_times), clip_seconds


def compute_input_digest(job: TimedJob, data: DataDir) -> str:
    tables = [path.read_bytes() for path in sorted(data.path.iterdir()) if path.is_file()]
    fingerprints = [compute_fingerprint(entry) for meeting in data.meetings.values() for entry in meeting.mics.values()]
    return compute_digest(job.program.get_cache_key(), tables, fingerprints)


@dataclass
class JobTimer:
    """Records the cost of every job that succeeded, and the error message of every one that failed."""

    run_id: str
    nj: int
    resume: bool
    max_startup_repeats: int
    costs: dict[TimedJob, Cost] = field(default_factory=dict)
    failures: dict[TimedJob, str] = field(default_factory=dict)

    def time_jobs(self, jobs: Iterable[TimedJob]) -> None:
        """Time each distinct job. Threads suffice, since each only waits for its subprocess."""
        Parallel(self.nj, backend="threading", batch_size=1)(delayed(self.time_job)(job) for job in dict.fromkeys(jobs))

    def time_job(self, job: TimedJob) -> None:
        try:
            cost = self.measure_cost(job)
        except (DiarkitError, OSError) as error:
            self.failures[job] = str(error)
            print_message(f"{job.directory}: failed")
            return
        self.costs[job] = cost
        summary = f"{cost.cpu:.2f} CPU s, of which start-up {cost.startup_cpu:.2f}"
        print_message(f"{job.directory}: {'kept from an earlier run' if cost.kept else summary}")

    def measure_cost(self, job: TimedJob) -> Cost:
        data = DataDir(job.data_path)
        stamp_path = job.directory / "stamp"
        cost_path = job.directory / "cost.json"
        inputs = compute_input_digest(job, data)
        if self.resume and is_up_to_date(stamp_path, inputs, [cost_path, *job.output_directory.glob("*")]):
            return Cost(**json.loads(cost_path.read_text()) | {"kept": True})
        if job.directory.exists():
            shutil.rmtree(job.directory)
        startup = measure_startup(job, data, self.max_startup_repeats)
        audio_seconds = sum(map(read_duration, data.meetings.values()))
        cost = Cost(job.step, run_program(job, data, job.output_directory), audio_seconds, *startup, self.run_id)
        write_lines(cost_path, [json.dumps(asdict(cost))])
        write_stamp(stamp_path, inputs, [cost_path, *job.output_directory.glob("*")])
        return cost
