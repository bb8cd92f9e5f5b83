"""Time every command beside its peer, and print the tables of docs/speed.md."""

import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Annotated

import inputs
from bench.process import build_shell_command
from bench.programs import Beamformer, Diarizer, read_peers
from cases import SIZES, Case, build_audio_cases, build_long_meeting_cases, build_startup_cases, build_table_cases
from console import print_message
from timer import ResourceUsage, time_command
from typer import Argument, Option

from diarkit.datadir.reader import DataDir
from diarkit.errors import DiarkitError

ROOT = Path(__file__).absolute().parents[1]
CLIP_SECONDS = 30
LONG_MEETING_SPEAKER_COUNT = 48
SMALL_INPUT_REPEATS = 3  # the first run fills numba's cache
COLUMNS = ["Command", "Small: wall s", "CPU s", "MB", "Ratio", "Large: wall s", "CPU s", "MB", "Ratio"]

Program = str | Diarizer | Beamformer


def run_once(program: Program, input_directory: Path) -> ResourceUsage:
    """Time `program` in a new directory with links to the inputs, so that nothing can be resumed."""
    with tempfile.TemporaryDirectory(dir=input_directory.parent) as name:
        directory = Path(name)
        if not isinstance(program, str):
            data = DataDir(input_directory / ("mono" if isinstance(program, Diarizer) else "array"))
            usage = time_command(program.build_command(data, directory / "out"), directory)
            program.collect_output(data, directory / "out")
            return usage
        for path in input_directory.iterdir():
            if path.name == "kaldi" and "kaldi" in program.split():  # `fix` and `split` write into it
                shutil.copytree(path, directory / path.name)
            else:
                (directory / path.name).symlink_to(path)
        return time_command(build_shell_command(program, directory), directory)


@dataclass
class SpeedBenchmark:
    work_directory: Path
    failure_count: int = 0

    def print_table(self, title: str, cases: list[Case]) -> None:
        """Time `cases` and print a Markdown table, with each peer below the lines that are compared with it."""
        print(f"\n### {title}\n", _format_row(COLUMNS), _format_row(["---"] * len(COLUMNS)), sep="\n")
        for case in cases:
            peer_usages = {size: self._time_fastest_run(case.peer, size) for size in case.sizes if case.peer}
            for line in case.lines:
                usages = {size: self._time_fastest_run(line, size) for size in case.sizes}
                print(_format_row([f"`{line}`", *_format_cells(usages, peer_usages)]), flush=True)
            if case.peer:
                label = f"`{case.peer}`" if isinstance(case.peer, str) else case.peer.name
                print(_format_row([f"*Peer:* {label}", *_format_cells(peer_usages, {})]), flush=True)

    def _time_fastest_run(self, program: Program, size: str) -> ResourceUsage | None:
        try:
            return min(
                run_once(program, self.work_directory / size)
                for _ in range(SMALL_INPUT_REPEATS if size == "small" else 1)
            )
        except DiarkitError as error:
            print_message(f"{program}, {size}: {str(error).partition('; see ')[0]}")
            self.failure_count += 1
            return None


def _format_cells(usages: dict[str, ResourceUsage | None], peer_usages: dict[str, ResourceUsage | None]) -> list[str]:
    """Return, for each size: wall time, CPU time, memory, and the ratio of the CPU time to the peer's."""
    cells = []
    for size in SIZES:
        usage = usages.get(size)
        if usage:
            peer_usage = peer_usages.get(size)
            ratio = _format_number(usage.cpu / peer_usage.cpu) if peer_usage else ""
            cells += [_format_number(usage.wall), _format_number(usage.cpu), f"{usage.megabytes:.0f}", ratio]
        else:
            cells += ["failed" if size in usages else "", "", "", ""]
    return cells


def _format_number(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}"


def _format_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main(
    data: Annotated[Path, Argument(help="Only its meetings with the most common microphone count are used.")],
    peers: Annotated[Path | None, Option(help="As for recipes/bench; the first of each kind is timed.")] = None,
    peer_import: Annotated[str, Option(metavar="COMMAND", help="A command that only imports the peer diarizer.")] = "",
    only: Annotated[str, Option(metavar="REGEX", help="Time only the command lines that match.")] = "",
    minutes: Annotated[int, Option(min=1, help="Minutes of the large audio input.")] = 60,
    hours: Annotated[int, Option(min=2, help="Hours of meetings in the large tables.")] = 1000,
    long_hours: Annotated[float, Option(min=0.01, help="Hours of the long meeting.")] = 24,
) -> None:
    """Kaldi is a peer if KALDI_ROOT is set, and md-eval if `sctk` is on PATH. By default TMPDIR needs 6 GB."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{ROOT}/steps:{ROOT}/utils:{os.environ['PATH']}"
    meetings = list(DataDir(data).meetings.values())
    channels = mode(len(meeting.mics) for meeting in meetings)
    meetings = [meeting for meeting in meetings if len(meeting.mics) == channels]
    sections = {
        "Start-up": build_startup_cases(peer_import),
        "Audio": build_audio_cases(read_peers(peers, ()) if peers else ()),
        "Tables": build_table_cases(),
        "One long meeting": build_long_meeting_cases(),
    }
    for title, cases in sections.items():
        cases = [case._replace(lines=[line for line in case.lines if re.search(only, line)]) for case in cases]
        sections[title] = [case for case in cases if case.lines]
    with tempfile.TemporaryDirectory(prefix="diarkit-speed.") as work_directory:
        benchmark = SpeedBenchmark(Path(work_directory))
        small = Path(work_directory, "small")
        large = Path(work_directory, "large")
        inputs.write_audio(small, meetings, CLIP_SECONDS)
        inputs.write_corpus(small, small / "one/m.wav", 2, CLIP_SECONDS)
        inputs.write_long_meeting(small, CLIP_SECONDS, 4)
        inputs.write_audio(large, meetings, 60 * minutes)
        inputs.write_corpus(large, small / "one/m.wav", hours if sections["Tables"] else 2, 3600)
        if sections["One long meeting"]:
            inputs.write_long_meeting(large, 3600 * long_hours, LONG_MEETING_SPEAKER_COUNT)
        for title, cases in sections.items():
            if cases:
                benchmark.print_table(title, cases)
    if benchmark.failure_count:
        raise DiarkitError(f"{benchmark.failure_count} of the commands failed; see the errors above")
