"""The outputs of `diarkit run`: a file or stdout, a report, and a timeline on the terminal."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from diarkit.config import Options
from diarkit.errors import InputError

if TYPE_CHECKING:
    from diarkit.cli.run_output import MicrophonesByMeeting
    from diarkit.formats.exports import TurnsByRecording
    from diarkit.stages.task import TaskResult


Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="The RTTM to write, or .csv, .json, .TextGrid, .eaf or .txt (Audacity); else stdout."
    ),
]
Report = Annotated[Path | None, typer.Option(metavar="X.html", help="Also write an HTML report with audio playback.")]
Transcript = Annotated[Path | None, typer.Option(help="A transcript to show in the report, as for `attribute`.")]
AudioModeOption = Annotated[
    Literal["auto", "inside", "beside"],
    typer.Option("--audio", help="Where a report's audio goes. Auto: inside for one meeting of up to an hour."),
]
NoAudio = Annotated[bool, typer.Option("--no-audio", help="Leave the audio out of the report.")]


def resolve_audio_mode(audio: str, no_audio: bool) -> str:
    if no_audio and audio != "auto":
        raise InputError(f"--no-audio and --audio {audio} contradict each other; give one")
    return "none" if no_audio else audio


@dataclass(frozen=True)
class RunOutput:
    output: Path | None
    out_dir: Path | None
    uem: Path | None
    report: Path | None
    audio: str
    no_audio: bool
    tracks: bool = False
    transcript: Path | None = None

    def validate(self, meetings: "MicrophonesByMeeting") -> None:
        """Reject invalid output options before any audio is processed."""
        from diarkit.cli.run_output import select_export_format
        from diarkit.report.files import ReportFiles
        from diarkit.transcripts.files import read_transcript

        if self.output:
            select_export_format(self.output, meetings)
        audio_mode = resolve_audio_mode(self.audio, self.no_audio)
        if self.report:
            files = ReportFiles(self.report)
            if len(meetings) > 1 or audio_mode == "beside":
                files.check_directory()
            if self.output and self.output.resolve() == self.report.resolve():
                raise InputError(f"-o and --report both name {self.report}; give each its own file")
            if self.transcript:
                read_transcript(self.transcript)
        elif audio_mode != "auto" or self.transcript:
            raise InputError("--audio, --no-audio and --transcript are about the report; add --report X.html")

    def write(
        self,
        meetings: "MicrophonesByMeeting",
        options: Options,
        results: dict[str, "TaskResult"],
        failures: dict[str, str],
        nj: int,
    ) -> None:
        """Write the turns first, so that a failure of the timeline or the report cannot lose them."""
        from diarkit.cli.run_output import make_recordings, select_export_format
        from diarkit.formats.exports import EXPORTS
        from diarkit.formats.output_files import replace_with_backup
        from diarkit.formats.text import join_lines

        recordings = make_recordings(meetings, results)
        if self.output and recordings:
            text = join_lines(select_export_format(self.output, meetings).format_lines(recordings))
            with replace_with_backup(self.output) as temporary_path:
                temporary_path.write_bytes(text.encode(errors="surrogateescape"))
        elif not self.out_dir:
            typer.echo(join_lines(EXPORTS["rttm"].format_lines(recordings)), nl=False)
        _print_timeline(recordings)
        if self.report and recordings:
            from diarkit.api.report import write_run_report
            from diarkit.parallel.runner import JobConfig
            from diarkit.report.files import ReportFiles
            from diarkit.report.pages import ReportWriter

            publisher = ReportWriter(
                ReportFiles(self.report), resolve_audio_mode(self.audio, self.no_audio), jobs=JobConfig(nj)
            )
            summary = write_run_report(
                publisher, meetings, recordings, failures, options, self.uem, self.tracks, self.transcript
            )
            typer.echo(str(summary), err=True)


def _print_timeline(recordings: "TurnsByRecording") -> None:
    if sys.stderr is None or not sys.stderr.isatty():
        return
    from rich.console import Console

    from diarkit.report.terminal import format_terminal_view

    console = Console(stderr=True)
    for line in format_terminal_view(recordings, console.width, console.options.ascii_only):
        console.print(line, no_wrap=True, overflow="crop")
