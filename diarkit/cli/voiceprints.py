"""`diarkit enrol`, `voiceprints` and `link`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from diarkit.cli.data import format_count
from diarkit.cli.options import AllowPartial, Cmd, MeetingsOption, Nj, OutArgument
from diarkit.errors import InputError

VoiceprintsArgument = Annotated[Path, typer.Argument(metavar="PRINTS", help="The voiceprint file.")]
Embedding = Annotated[Path | None, typer.Option(help="A model from `diarkit train fusion`, for its embedding.")]
EmbeddingModel = Annotated[str | None, typer.Option(help="A further embedding to compare voices by, as for `run`.")]


def enrol(
    prints: VoiceprintsArgument,
    audio: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO...", help="Clips of one person; or a recording, a microphone directory or a data directory."
        ),
    ],
    name: Annotated[str | None, typer.Option(help="The person in the clips.")] = None,
    turns: Annotated[Path | None, typer.Option(help="The meeting's RTTM, with names; else a data directory's.")] = None,
    meeting: MeetingsOption = None,
    confirm: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An automatic name to confirm; may be repeated.")
    ] = None,
    model: Embedding = None,
    embedding_model: EmbeddingModel = None,
    nj: Annotated[int, typer.Option(help="Clips or meetings to process in parallel.")] = 1,
) -> None:
    """Add a person's voice, or every named speaker of a meeting, to a voiceprint file."""
    from diarkit.api import enrol as stage

    seconds_by_person = stage.enrol(
        prints,
        audio,
        name=name,
        turns=turns,
        meetings=meeting or (),
        confirm=confirm or (),
        model=model,
        embedding_model=embedding_model,
        nj=nj,
    )
    for person, seconds in seconds_by_person.items():
        typer.echo(f"{person}: enrolled from {seconds:.0f} s of speech", err=True)


def voiceprints(
    action: Annotated[Literal["list", "rename", "remove"], typer.Argument(help="The action.")],
    prints: VoiceprintsArgument,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="To rename: OLD NEW. To remove: one or more.")
    ] = None,
    enrolments: Annotated[
        bool, typer.Option("--enrolments", help="List each recording of each person, or remove some by their ids.")
    ] = False,
) -> None:
    """List, rename or remove the people in a voiceprint file."""
    from diarkit.api import voiceprints

    names = names or []
    if action == "rename" and enrolments:
        raise InputError("--enrolments applies to list and remove; to rename one enrolment, enrol its recording again")
    if action == "list" and not names and enrolments:
        for enrolment_id, name, source, seconds in voiceprints.list_enrolments(prints):
            typer.echo(f"{enrolment_id}\t{name}\t{source or '-'}\t{seconds:.0f} s")
    elif action == "remove" and names and enrolments:
        voiceprints.remove_enrolment(prints, names)
    elif action == "list" and not names:
        for name, recording_count, seconds in voiceprints.list_voiceprints(prints):
            typer.echo(f"{name}\t{format_count(recording_count, 'recording')}\t{seconds:.0f} s")
    elif action == "rename" and len(names) == 2:
        voiceprints.rename_voiceprint(prints, *names)
    elif action == "remove" and names:
        voiceprints.remove_voiceprint(prints, names)
    else:
        expected = {"list": "no name", "rename": "the old name and the new one", "remove": "one name or more"}[action]
        raise InputError(f"`voiceprints {action}` takes {expected}; quote a name that contains a space")


def link(
    hyp: Annotated[Path, typer.Argument(metavar="HYP", help="The output of `diarize`.")],
    out: OutArgument,
    model: Embedding = None,
    embedding_model: EmbeddingModel = None,
    nj: Nj = 1,
    cmd: Cmd = "",
    allow_partial: AllowPartial = False,
) -> None:
    """Give each person one label over all the meetings of a result, with nobody enrolled."""
    from diarkit.api import link as stage

    stage.link(hyp, out, model=model, embedding_model=embedding_model, nj=nj, cmd=cmd, allow_partial=allow_partial)
