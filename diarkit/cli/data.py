"""The commands that create, validate, fix and rearrange data directories."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from diarkit.cli.options import DataArgument, OutArgument

if TYPE_CHECKING:
    from diarkit.datadir.reader import DataDir


def prepare(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A directory of recordings, with or without subdirectories.")
    ],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The data directory to write.")],
    layout: Annotated[
        Literal["files", "mics", "tracks"],
        typer.Option(
            help="Each file is a meeting; or each subdirectory holds its microphones, or a file for each person."
        ),
    ] = "files",
) -> None:
    """Make a data directory from a directory of recordings, with any RTTM and UEM of the same name beside them."""
    from diarkit.datadir import prepare as stage

    for meeting, paths in stage.prepare_data_dir(folder, data, layout).items():
        files = ", ".join(typer.format_filename(path.relative_to(folder)) for path in paths)
        typer.echo(f"{meeting}: {files}")


def validate(data: DataArgument) -> None:
    """Check a data directory's tables, and that its audio files open. No command in wav.scp is run."""
    from diarkit.audio.source import list_commands
    from diarkit.datadir import validate as stage

    data_directory = stage.validate_data_dir(data)
    command_count = len(list_commands(entry for _, entry in data_directory.recordings.iter_pairs()))
    commands = f"; wav.scp has {format_count(command_count, 'command')}, which the stages run" if command_count else ""
    typer.echo(f"{data} is valid: {_format_table_sizes(data_directory)}{commands}")


def fix(data: DataArgument) -> None:
    """Sort a data directory's tables and drop lines with no match in other tables, in place. Backups go to .backup/."""
    from diarkit.datadir import fix as stage

    data_directory, backup = stage.fix_data_dir(data)
    outcome = f"the old files are in {backup}" if backup else "no file was replaced"
    typer.echo(f"{data}: {_format_table_sizes(data_directory)}; {outcome}")


def subset(
    data: DataArgument,
    out: OutArgument,
    meeting: Annotated[list[str] | None, typer.Option(help="A meeting to keep; may be repeated.")] = None,
    meeting_list: Annotated[Path | None, typer.Option(help="A file whose lines start with meetings to keep.")] = None,
    utt_list: Annotated[Path | None, typer.Option(help="Keep the meetings that hold these utterances.")] = None,
    spk_list: Annotated[Path | None, typer.Option(help="Keep the meetings in which these speakers talk.")] = None,
    subdomain: Annotated[list[str] | None, typer.Option(help="A subdomain to keep; may be repeated.")] = None,
    status: Annotated[
        Literal["ok", "no-speech", "failed"] | None, typer.Option(help="Keep the meetings of this status.")
    ] = None,
    invert: Annotated[bool, typer.Option(help="Invert the selection of the options above.")] = False,
    first: Annotated[int | None, typer.Option(help="Then keep only the first N meetings by id.")] = None,
    last: Annotated[int | None, typer.Option(help="Or the last N meetings by id.")] = None,
    shortest: Annotated[int | None, typer.Option(help="Or the N shortest meetings.")] = None,
    spread: Annotated[int | None, typer.Option(help="Or N evenly spaced meetings.")] = None,
) -> None:
    """Copy some meetings, each whole and with every table. With no option, all of them."""
    from diarkit.datadir import subset as stage

    filters = (meeting or (), meeting_list, utt_list, spk_list, subdomain or (), status, invert)
    selected_meetings = stage.subset_data_dir(data, out, stage.SubsetOptions(*filters, first, last, shortest, spread))
    typer.echo(f"{out}: {format_count(len(selected_meetings), 'meeting')}")


def split(
    data: DataArgument, count: Annotated[int, typer.Argument(metavar="N", help="The maximum number of parts.")]
) -> None:
    """Write DATA/splitN/1 to N, of whole meetings and about equal duration, and print their paths."""
    from diarkit.datadir import split as stage

    for part_directory in stage.split_data_dir(data, count):
        typer.echo(part_directory)


def combine(
    out: OutArgument, sources: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Kaldi data directories.")]
) -> None:
    """Join data directories that share no meeting. As in Kaldi, the output comes first."""
    from diarkit.datadir import combine as stage

    typer.echo(f"{out}: {format_count(len(stage.combine_data_dirs(out, sources)), 'meeting')}")


def _format_table_sizes(data: "DataDir") -> str:
    recording_count = sum(len(meeting.mics) for meeting in data.meeting_metadata.values())
    counts = {"meeting": len(data.meeting_metadata), "recording": recording_count, "utterance": len(data.utterances)}
    return ", ".join(format_count(count, noun) for noun, count in counts.items())


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
