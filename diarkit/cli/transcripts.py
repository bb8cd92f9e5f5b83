"""`diarkit utterances`, `diarkit attribute` and `diarkit convert`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from diarkit.cli.options import AllowPartial, OutArgument
from diarkit.errors import InputError

Hypothesis = Annotated[
    Path, typer.Argument(metavar="HYP", help="An RTTM or an export of turns, or the output of `diarize` or `run`.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="The file to write; else stdout.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]


def utterances(
    hyp: Annotated[Path, typer.Argument(metavar="HYP", help="The output of `diarize` or `link`.")],
    out: OutArgument,
    max_length: Annotated[float, typer.Option(help="Longer speech is cut at its pauses; in seconds.")] = 20.0,
    max_gap: Annotated[float, typer.Option(help="A speaker's turns are joined over gaps up to this long.")] = 0.5,
    nj: Annotated[int, typer.Option(help="Meetings to process in parallel.")] = 1,
    allow_partial: AllowPartial = False,
) -> None:
    """Write the turns as a data directory of utterances that a recogniser can take."""
    from diarkit.api import utterances as stage

    stage.utterances(hyp, out, max_length=max_length, max_gap=max_gap, nj=nj, allow_partial=allow_partial)


def attribute(
    hyp: Hypothesis,
    transcript: Annotated[Path, typer.Argument(metavar="TRANSCRIPT", help="Kaldi CTM, Whisper JSON, SRT or WebVTT.")],
    output: Output = None,
    to: Annotated[
        Literal["text", "md", "srt", "vtt", "json"] | None,
        typer.Option(case_sensitive=False, help="The format; else that of the suffix of -o, or text."),
    ] = None,
    meeting: Annotated[str | None, typer.Option(help="The transcript's meeting id in HYP.")] = None,
    force: Force = False,
) -> None:
    """Give each word of a transcript its speaker."""
    from diarkit.api import attribute as stage

    if output:
        stage.attribute_to_file(hyp, transcript, output, to, meeting, force)
    else:
        attribution = stage.attribute(hyp, transcript, meeting=meeting)
        typer.echo(stage.to_transcript(attribution, to or "text").encode(), nl=False)


def convert(
    hyp: Hypothesis,
    output: Output = None,
    to: Annotated[
        Literal["csv", "json", "audacity", "textgrid", "eaf", "rttm"] | None,
        typer.Option(case_sensitive=False, help="The format; else that of the suffix of -o (.txt is Audacity's)."),
    ] = None,
    out_dir: Annotated[Path | None, typer.Option(help="Write a file for each meeting here.")] = None,
    meeting: Annotated[list[str] | None, typer.Option(help="Only this meeting; may be repeated.")] = None,
    allow_partial: Annotated[bool, typer.Option(help="Leave out the meetings that failed in HYP.")] = False,
    tier: Annotated[
        list[str] | None, typer.Option(help="Only this tier of a TextGrid or EAF; may be repeated.")
    ] = None,
    force: Force = False,
) -> None:
    """Write turns as CSV, JSON, Audacity labels or a Praat TextGrid."""
    from diarkit.api import convert as stage

    if output and out_dir:
        raise InputError("give -o for one file, or --out-dir for a file for each meeting; not both")
    selection = stage.ConvertSelection(meeting or (), allow_partial, tier or ())
    if output:
        stage.convert_to_file(hyp, output, to, selection, force)
    elif out_dir:
        stage.convert_to_directory(hyp, out_dir, to, selection, force)
    else:
        typer.echo(stage.convert(hyp, to or "", **selection._asdict()).encode(), nl=False)
