"""The figures of docs/speed.md and docs/clusters.md: several cores, long meetings, and many clips."""

import filecmp
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high
from typing import Annotated, Literal

from bench.process import ProcessCommand
from inputs import concatenate_recordings, iterate_references
from timer import ResourceUsage, time_command
from typer import Argument, Option

import diarkit
from diarkit.audio.blocks import Audio, write_wav
from diarkit.audio.source import open_microphones
from diarkit.audio.views import SplicedAudio, concatenate_excerpts
from diarkit.datadir.prepare import prepare_data_dir
from diarkit.formats.rttm import read_rttm
from diarkit.timeline import SAMPLE_RATE, split_range, to_samples

CLIP_SECONDS = 10


@dataclass(frozen=True)
class ScaleBenchmark:
    data: diarkit.DataDir
    system: str
    work_directory: Path

    def time_diarization(self, data: Path, *options: str) -> tuple[ResourceUsage, Path]:
        """Run `diarkit diarize`, and return its resource usage and the path of its RTTM."""
        output_directory = Path(tempfile.mkdtemp(dir=self.work_directory))
        arguments = [sys.executable, "-m", "diarkit", "diarize", str(data), str(output_directory)]
        command = ProcessCommand([*arguments, "--system", self.system, *options])
        return time_command(command, self.work_directory, one_thread=False), output_directory / "rttm"

    def measure_speedup(self, nj: int, repeats: int, launchers: list[str]) -> Iterator[str]:
        """Compare one core with `nj`, and with each launcher. Runs are interleaved, so load affects all equally."""
        option_sets = [["--nj", "1"], ["--nj", str(nj)], *(["--nj", str(nj), "--cmd", cmd] for cmd in launchers)]
        rounds = [[self.time_diarization(self.data.path, *options) for options in option_sets] for _ in range(repeats)]
        medians = [median_high(runs) for runs in zip(*rounds, strict=True)]
        baseline, expected_rttm = medians[0]
        for options, (usage, rttm) in zip(option_sets, medians, strict=True):
            line = f"{shlex.join(options)}: {usage.wall:.1f} s, {usage.cpu:.1f} CPU s, {usage.megabytes:.0f} MB"
            comparison = "the same" if filecmp.cmp(rttm, expected_rttm, shallow=False) else "OTHER"
            yield f"{line}; {baseline.wall / usage.wall:.2f} times as fast, with {comparison} turns"
        if any(meeting.reference for meeting in self.data.meetings.values()):
            overall = diarkit.score(self.data, expected_rttm).overall
            yield f"DER {overall.der:.1f}, with {overall.hypothesis_speakers} of {overall.reference_speakers} speakers"

    def measure_joined(self, hours: float, startup_cpu_seconds: float) -> Iterator[str]:
        """Diarize `hours` of concatenated audio, and a tenth of it. DER has one speaker mapping for each meeting."""
        cpu_seconds = []
        for length in hours / 10, hours:
            audio = self.concatenate_meetings(3600 * length)
            usage, rttm = self.time_diarization(self.write_data_dir([audio]))
            (hypothesis,) = (annotation.turns for annotation in read_rttm(rttm).values())
            uem = {
                str(piece.start): [(piece.start / SAMPLE_RATE, piece.stop / SAMPLE_RATE)] for piece in audio.segments
            }
            reference = dict(zip(uem, iterate_references(audio, self.data.meetings.values()), strict=True))
            hypotheses = {
                key: [turn for turn in hypothesis if turn.end > start and turn.start < end]
                for key, [(start, end)] in uem.items()
            }
            der = diarkit.score(reference, hypotheses, uem=uem).overall.der
            speakers = {turn.speaker for turn in hypothesis}
            cpu_seconds.append(usage.cpu - startup_cpu_seconds)
            line = f"{length:g} h: {cpu_seconds[-1]:.1f} CPU s, {usage.megabytes:.0f} MB"
            yield f"{line}, {len(speakers)} speakers, DER {der:.1f}"
        yield f"ten times the length costs {cpu_seconds[1] / cpu_seconds[0]:.1f} times the CPU"

    def measure_clips(self, clip_count: int) -> Iterator[str]:
        audio = self.concatenate_meetings(clip_count * CLIP_SECONDS)
        for label, seconds in (
            (f"{clip_count} clips of {CLIP_SECONDS} s", CLIP_SECONDS),
            ("the same in files of an hour", 3600),
        ):
            spans = split_range(0, audio.samples, to_samples(seconds))
            usage, _ = self.time_diarization(self.write_data_dir(concatenate_excerpts(audio, [span]) for span in spans))
            yield f"{label}: {usage.cpu:.1f} CPU s in {usage.wall:.1f} s"

    def concatenate_meetings(self, seconds: float) -> SplicedAudio:
        """Concatenate the first channel of each meeting cyclically."""
        return concatenate_recordings(
            [open_microphones(meeting.mics).select_channel(0) for meeting in self.data.meetings.values()], seconds
        )

    def write_data_dir(self, recordings: Iterable[Audio]) -> Path:
        """Write a data directory with each recording as a meeting, and return its path."""
        directory = Path(tempfile.mkdtemp(dir=self.work_directory))
        for index, audio in enumerate(recordings):
            write_wav(directory / f"r{index:05}.wav", audio)
        prepare_data_dir(directory, directory / "data", "files")
        return directory / "data"


def main(
    measure: Annotated[Literal["speedup", "joined", "clips"], Argument(help="One of: speedup joined clips.")],
    data: Annotated[Path, Argument(help="speedup: one long meeting, or many. joined: with an rttm.")],
    system: Annotated[str, Option(help="The system to measure.")] = "fusion",
    nj: Annotated[int, Option(min=2, help="speedup: the core count to compare with one core.")] = 2,
    cmd: Annotated[list[str] | None, Option(help="speedup: a launcher to time as well; may be repeated.")] = None,
    repeats: Annotated[int, Option(min=1, help="speedup: runs to take the median of.")] = 3,
    hours: Annotated[float, Option(min=0.01, help="joined: hours of audio.")] = 24,
    clips: Annotated[int, Option(min=1, help="clips: the number of clips.")] = 5000,
) -> None:
    """Time `diarkit diarize`, on an idle machine. Temporary files go under the current directory."""
    with tempfile.TemporaryDirectory(prefix="scale.", dir=Path.cwd()) as work_directory:  # visible to a cluster's nodes
        benchmark = ScaleBenchmark(diarkit.DataDir(data), system, Path(work_directory))
        clip = benchmark.write_data_dir([benchmark.concatenate_meetings(CLIP_SECONDS)])
        startup_cpu_seconds = min(
            benchmark.time_diarization(clip)[0].cpu for _ in range(2)
        )  # the first run fills numba's cache
        measures = {
            "speedup": benchmark.measure_speedup(nj, repeats, cmd or []),
            "joined": benchmark.measure_joined(hours, startup_cpu_seconds),
            "clips": benchmark.measure_clips(clips),
        }
        for line in measures[measure]:
            print(line, flush=True)
