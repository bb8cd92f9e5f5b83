"""`diarkit recipe`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer


def _list_recipes() -> list[tuple[str, str]]:
    from diarkit.api.recipe import list_recipes

    return list(list_recipes().items())


def _print_recipes(is_requested: bool) -> None:
    if is_requested:
        typer.echo("\n".join(f"{name:12} {purpose}" for name, purpose in _list_recipes()))
        raise typer.Exit


def recipe(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in --list.", autocompletion=_list_recipes)],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output directory: new or empty.")],
    show: Annotated[
        bool, typer.Option("--list", callback=_print_recipes, is_eager=True, help="List the recipes.")
    ] = False,
) -> None:
    """Lay out a recipe to run and edit: run.sh, conf/, local/, steps/ and utils/, as in Kaldi's egs."""
    from diarkit.api import recipe as stage

    stage.copy_recipe(name, folder)
    script_path = shlex.quote(typer.format_filename(folder.absolute() / "run.sh"))
    typer.echo(f"Laid out {name}. Read its README.md, or run: {script_path} --help", err=True)
    extra = stage.find_missing_extra(name)
    if extra:
        manual_path = stage.KIT / "docs/install.md"
        typer.echo(f"It needs diarkit's extra `{extra}`, which {sys.prefix} lacks; see {manual_path}", err=True)
