"""Options that several commands share, and those that come from the settings' dataclasses."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, Optional, TypeVar

import typer
from typer.core import TyperCommand

from diarkit.config import GROUPS, PRESETS
from diarkit.config.setting import format_flag

CommandFunction = TypeVar("CommandFunction", bound=Callable[..., None])

DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="A Kaldi data directory.")]
RecordingsArgument = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="A data directory, or audio as for `run`.")
]
Mics = Annotated[
    bool, typer.Option("--mics", help="The files, or those in one directory, are the microphones of one meeting.")
]
Tracks = Annotated[
    bool, typer.Option("--tracks", help="Each file, or each channel of one file, holds one person: Zoom, lapels.")
]
MeetingsOption = Annotated[list[str] | None, typer.Option(help="Only this meeting; may be repeated.")]
OutArgument = Annotated[
    Path, typer.Argument(metavar="OUT", help="The data directory to write: new, empty, or an earlier OUT.")
]
Config = Annotated[Path | None, typer.Option(help="A file of --name=value lines; the command line overrides it.")]
Model = Annotated[list[Path] | None, typer.Option(help="A model from `diarkit train`; one of each kind may be given.")]
Nj = Annotated[int, typer.Option(help="Cores to use, for one meeting or many; with --cmd, the number of jobs.")]
Cmd = Annotated[str, typer.Option(help="A Kaldi launcher, such as 'slurm.pl --mem 2G'. Without it, joblib.")]
AllowPartial = Annotated[bool, typer.Option(help="Continue without the meetings that failed in an earlier stage.")]

BRIEF_PANELS = None, GROUPS["system"].__doc__, GROUPS["speakers"].__doc__


def _print_all_help(context: typer.Context, is_requested: bool) -> None:
    if is_requested and not context.resilient_parsing:
        context.meta["help_all"] = True
        typer.echo(context.get_help())
        raise typer.Exit


HelpAll = Annotated[
    bool,
    typer.Option(
        "--help-all",
        callback=_print_all_help,
        is_eager=True,
        help="Show every option: beamforming, speech detection, features and clustering too.",
    ),
]


class BriefHelpCommand(TyperCommand):
    """Hides the advanced settings from `--help` if the command has `--help-all`. Tab completion still offers them."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        if any(option.name == "help_all" for option in self.params) and not ctx.meta.get("help_all"):
            self.params = [option for option in self.params if getattr(option, "rich_help_panel", None) in BRIEF_PANELS]
        super().format_help(ctx, formatter)


def add_setting_options(
    groups: Iterable[str], excluded_names: Iterable[str] = (), extra_group: Any = None
) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator that replaces a command's `**options` with one option per setting, None by default.

    The settings are those of `groups` and of the dataclass `extra_group`, except `excluded_names`.
    """

    def decorate(command: CommandFunction) -> CommandFunction:
        signature = inspect.signature(command)
        declared_parameters = [
            parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD
        ]
        setting_parameters = [
            _make_parameter(setting, group_class.__doc__)
            for group_class in [*(GROUPS[group] for group in groups), *filter(None, [extra_group])]
            for setting in fields(group_class)
            if setting.name not in excluded_names
        ]
        parameters = declared_parameters + setting_parameters
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _make_parameter(setting: Field[Any], panel: str) -> inspect.Parameter:
    defaults = [f"{setting.default}, {setting.metadata['default_source']}"]
    defaults += [f"{system}: {preset[setting.name]}" for system, preset in PRESETS.items() if setting.name in preset]
    flag = format_flag(setting.name)
    names = setting.metadata.get("names", ())
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if setting.type is bool else flag,
        help=setting.metadata["help"],
        show_default=setting.default not in (None, "") and "; ".join(defaults),
        rich_help_panel=panel,
        metavar=f"[{'|'.join(names)}|MODULE:FUNCTION]" if names else None,
        autocompletion=(lambda: list(names)) if names else None,
    )
    annotation = Annotated[Optional[setting.type], option]  # type: ignore[name-defined]  # noqa: UP045
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
