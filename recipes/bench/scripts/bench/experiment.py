"""Which programs run on which audio: first the beamformers, then the diarizers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from corpus import Part, write_data_dir, write_parts
from results import SystemResult, to_directory_name
from stamps import compute_digest

from bench.programs import Beamformer, Diarizer, DiarkitStage, Program
from bench.timing import JobTimer, TimedJob
from diarkit.audio.source import make_wav_entry
from diarkit.datadir.reader import DataDir
from diarkit.formats.datadir import Meeting

BUILTIN_BEAMFORMER = "diarkit"
ARRAY_MIC_COUNT = 8  # of the meetings on which the beamformers are compared

BeamformerJobs = dict[str, dict[str, TimedJob]]  # by beamformer and meeting id
PlannedResult = tuple[SystemResult, tuple[TimedJob, ...]]  # a result without costs, and the jobs of its pipeline


class BenchmarkSystem(NamedTuple):
    """A diarizer, with the labels of its results."""

    program: Program
    result_template: SystemResult

    @property
    def directory_suffix(self) -> str:
        return ".given" if self.result_template.speech == "given" else ""


class DiarizerInput(NamedTuple):
    """A data directory for a diarizer, possibly beamformed."""

    data_path: Path
    name_prefix: str = ""  # "<beamformer>+"
    jobs: tuple[TimedJob, ...] = ()  # that produced it


@dataclass
class Experiment:
    exp_directory: Path
    systems: list[BenchmarkSystem]
    peer_diarizers: list[Diarizer]
    peer_beamformers: list[Beamformer]
    beamform_stage: DiarkitStage
    timer: JobTimer
    planned_results: list[PlannedResult] = field(default_factory=list)

    def run(self, parts: dict[Path, Part]) -> list[SystemResult]:
        """Return the results of all the pipelines in which no job failed."""
        meetings_by_path = {path: list(DataDir(path).meetings.values()) for path in parts}
        multichannel = {
            path: meetings
            for path, meetings in meetings_by_path.items()
            if any(len(meeting.mics) > 1 for meeting in meetings)
        }
        beamformer_jobs = {path: self.plan_beamforming(path, meetings) for path, meetings in multichannel.items()}
        comparisons = list(self.plan_beamformer_comparison(parts, multichannel))
        input_jobs = [job for by_name in beamformer_jobs.values() for jobs in by_name.values() for job in jobs.values()]
        self.timer.time_jobs([*input_jobs, *(job for _, jobs in comparisons for job in jobs)])

        for path, meetings in meetings_by_path.items():
            inputs = (
                self.write_beamformed_inputs(path, meetings, beamformer_jobs[path]) if path in multichannel else None
            )
            self.plan_diarization(path, inputs)
        peers_first = sorted(self.planned_results, key=lambda planned: not planned[0].peer)  # peers are the slowest
        self.timer.time_jobs(jobs[-1] for _, jobs in peers_first)

        costs = self.timer.costs
        return [
            replace(result, costs=[costs[job] for job in jobs])
            for result, jobs in self.planned_results + comparisons
            if all(job in costs for job in jobs)
        ]

    def create_peer_job(self, peer: Beamformer, meeting: Meeting) -> TimedJob:
        """Return a job that is shared by all conditions in which `meeting` has the same microphones."""
        name = f"{meeting.id}.{compute_digest(meeting.mics)[:8]}"
        write_data_dir(self.exp_directory / "input" / name, [meeting])
        return TimedJob(peer, self.exp_directory / "input" / name, self.exp_directory / "beamform" / peer.name / name)

    def create_builtin_job(self, data_path: Path) -> TimedJob:
        return TimedJob(
            self.beamform_stage, data_path, self.exp_directory / "beamform" / BUILTIN_BEAMFORMER / data_path.name
        )

    def plan_beamforming(self, data_path: Path, meetings: list[Meeting]) -> BeamformerJobs:
        """Return the jobs that reduce each meeting to one channel: diarkit's, if there is no peer beamformer."""
        multichannel = [meeting for meeting in meetings if len(meeting.mics) > 1]
        if self.peer_diarizers and not self.peer_beamformers:
            job = self.create_builtin_job(data_path)
            return {BUILTIN_BEAMFORMER: {meeting.id: job for meeting in multichannel}}
        return {
            peer.name: {meeting.id: self.create_peer_job(peer, meeting) for meeting in multichannel}
            for peer in self.peer_beamformers
        }

    def plan_beamformer_comparison(
        self, parts: dict[Path, Part], multichannel: dict[Path, list[Meeting]]
    ) -> Iterator[PlannedResult]:
        """Yield each beamformer alone, on the meetings with eight microphones of the first part that has any."""
        for source_path, meetings in multichannel.items():
            array_meetings = [meeting for meeting in meetings if len(meeting.mics) == ARRAY_MIC_COUNT]
            if array_meetings:
                part = replace(parts[source_path], condition=f"{ARRAY_MIC_COUNT}ch")
                write_parts(self.exp_directory / "input", {part: array_meetings})
                data_path = self.exp_directory / "input" / part.name
                result = SystemResult(str(data_path.absolute()), f"{BUILTIN_BEAMFORMER} beamform", None)
                yield result, (self.create_builtin_job(data_path),)
                for peer in self.peer_beamformers:
                    result = SystemResult(str(data_path.absolute()), peer.name, None, peer=True)
                    yield result, tuple(self.create_peer_job(peer, meeting) for meeting in array_meetings)
                return

    def write_beamformed_inputs(
        self, data_path: Path, meetings: list[Meeting], beamformer_jobs: BeamformerJobs
    ) -> list[DiarizerInput]:
        """Write a data directory of beamformed audio for each beamformer that succeeded on every meeting."""
        inputs = []
        for name, jobs in beamformer_jobs.items():
            if all(job in self.timer.costs for job in jobs.values()):
                mono_meetings = [
                    replace(meeting, mics={meeting.id: get_beamformed_entry(jobs[meeting.id], meeting)})
                    if meeting.id in jobs
                    else meeting
                    for meeting in meetings
                ]
                input_path = self.exp_directory / "input" / f"{data_path.name}.{name}"
                write_data_dir(input_path, mono_meetings)
                inputs.append(DiarizerInput(input_path, f"{name}+", tuple(dict.fromkeys(jobs.values()))))
        return inputs

    def plan_diarization(self, data_path: Path, beamformed_inputs: list[DiarizerInput] | None) -> None:
        """Plan diarkit's systems on the microphones and on each peer beamformer's output, and peers on one channel.

        `beamformed_inputs` is None if every meeting has one microphone.
        """
        original = DiarizerInput(data_path)
        peer_beamformed = [
            source for source in beamformed_inputs or [] if source.name_prefix != f"{BUILTIN_BEAMFORMER}+"
        ]
        mono_inputs = [original] if beamformed_inputs is None else beamformed_inputs
        peers = [BenchmarkSystem(peer, SystemResult("", peer.name, None, peer=True)) for peer in self.peer_diarizers]
        pairs = [(source, system) for source in [original, *peer_beamformed] for system in self.systems]
        pairs += [(source, peer) for source in mono_inputs for peer in peers]
        for source, system in pairs:
            name = source.name_prefix + system.result_template.system
            directory = self.exp_directory / data_path.name / (to_directory_name(name) + system.directory_suffix)
            job = TimedJob(system.program, source.data_path, directory)
            hypothesis = str(job.output_directory / "rttm")
            result = replace(system.result_template, data=str(data_path.absolute()), system=name, hypothesis=hypothesis)
            self.planned_results.append((result, (*source.jobs, job)))


def get_beamformed_entry(job: TimedJob, meeting: Meeting) -> str:
    """Return the wav.scp entry of the meeting in the output of `job`."""
    if isinstance(job.program, Beamformer):
        return make_wav_entry(job.output_directory / f"{meeting.id}.wav")
    return DataDir(job.output_directory).table("wav.scp")[meeting.id].text
