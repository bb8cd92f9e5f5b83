"""`diarkit report`."""

from pathlib import Path
from typing import Annotated

import typer

from diarkit.cli.options import MeetingsOption, Mics, RecordingsArgument, Tracks
from diarkit.cli.output import AudioModeOption, NoAudio, Transcript, resolve_audio_mode
from diarkit.cli.score import Collar, SkipOverlap, Uem
from diarkit.cli.transcripts import Hypothesis


def report(
    data: RecordingsArgument,
    hyp: Hypothesis,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="X.html", help="The page to write.")],
    ref: Annotated[Path | None, typer.Option(help="The reference; else that of DATA, if it has one.")] = None,
    transcript: Transcript = None,
    mics: Mics = False,
    tracks: Tracks = False,
    uem: Uem = None,
    collar: Collar = 0.0,
    skip_overlap: SkipOverlap = False,
    meeting: MeetingsOption = None,
    audio: AudioModeOption = "auto",
    no_audio: NoAudio = False,
    note: Annotated[str, typer.Option(help="A line to show on every page, such as what the audio is.")] = "",
    nj: Annotated[int, typer.Option(help="Meetings to process in parallel.")] = 1,
) -> None:
    """Write an HTML report to view, play and correct the result. It opens from disk, with no network."""
    from diarkit.api.report import write_report

    summary = write_report(
        data,
        hyp,
        output,
        reference=ref,
        transcript=transcript,
        mics=mics,
        tracks=tracks,
        uem=uem,
        collar=collar,
        skip_overlap=skip_overlap,
        meetings=meeting or (),
        audio=resolve_audio_mode(audio, no_audio),
        note=note,
        nj=nj,
    )
    typer.echo(str(summary), err=True)
