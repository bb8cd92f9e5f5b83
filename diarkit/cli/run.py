"""`diarkit run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from diarkit.cli.options import Config, HelpAll, Mics, Model, Tracks, add_setting_options
from diarkit.cli.output import AudioModeOption, NoAudio, Output, Report, RunOutput, Transcript
from diarkit.config import GROUPS
from diarkit.errors import FailedMeetings


@add_setting_options(group for group in GROUPS if group != "given")
def run(
    context: typer.Context,
    audio: Annotated[
        list[Path],
        typer.Argument(metavar="AUDIO...", help="Each file is a meeting, with all its channels; - is stdin."),
    ],
    output: Output = None,
    mics: Mics = False,
    tracks: Tracks = False,
    meeting_id: Annotated[str | None, typer.Option("--id", help="The id of a single meeting; else its stem.")] = None,
    uem: Annotated[Path | None, typer.Option(help="Process only the regions in this UEM.")] = None,
    out_dir: Annotated[Path | None, typer.Option(help="Keep one RTTM for each meeting here, and resume.")] = None,
    report: Report = None,
    transcript: Transcript = None,
    report_audio: AudioModeOption = "auto",
    no_audio: NoAudio = False,
    model: Model = None,
    config: Config = None,
    nj: Annotated[int | None, typer.Option(help="Cores to use; else all available to this process.")] = None,
    help_all: HelpAll = False,
    **options: Any,
) -> None:
    """Diarize audio files, and print the RTTM."""
    from diarkit.formats.conf import combine_options
    from diarkit.parallel.cpus import count_usable_cpus
    from diarkit.parallel.runner import JobConfig
    from diarkit.stages.recordings import diarize_files, group_files, select_layout, spool_stdin

    nj = count_usable_cpus() if nj is None else nj
    meetings = group_files(context.with_resource(spool_stdin(audio)), select_layout(mics, tracks), meeting_id)
    run_output = RunOutput(output, out_dir, uem, report, report_audio, no_audio, tracks, transcript)
    run_output.validate(meetings)
    merged_options = combine_options(config, options | {"model": model})
    results, failures = diarize_files(meetings, merged_options, JobConfig(nj), uem, out_dir, tracks)
    run_output.write(meetings, merged_options, results, failures, nj)
    if failures:
        raise FailedMeetings(failures, f"{len(meetings) - len(failures)} of {len(meetings)} meetings were diarized.")
