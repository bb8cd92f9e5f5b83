"""The command line: parse, call, print. NumPy and the rest are imported inside the commands."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from diarkit.cli import data, live, recipe, report, run, score, stages, train, transcripts, voiceprints
from diarkit.cli.options import BriefHelpCommand
from diarkit.cli.separate import separate
from diarkit.errors import DiarkitError, sanitize_message
from diarkit.parallel.cpus import tune_memory_management
from diarkit.version import VERSION

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Recordings": (run.run, live.live),
    "Stages": (stages.beamform, stages.sad, stages.features, stages.embed, stages.diarize, score.score),
    "Results": (report.report, separate, transcripts.utterances, transcripts.attribute, transcripts.convert),
    "People": (voiceprints.enrol, voiceprints.voiceprints, voiceprints.link),
    "Data directories": (data.prepare, data.validate, data.fix, data.subset, data.split, data.combine),
    "Models and recipes": (train.train, recipe.recipe),
}


class MessageFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return sanitize_message(super().format(record))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"diarkit {VERSION}")
        raise typer.Exit


def _define_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Speaker diarization for meetings: who spoke when, from audio files or Kaldi data directories."""


def make_app() -> typer.Typer:
    app = typer.Typer(callback=_define_global_options, no_args_is_help=True, pretty_exceptions_enable=False)
    for panel, commands in COMMANDS.items():
        for command in commands:
            app.command(cls=BriefHelpCommand, rich_help_panel=panel)(command)
    return app


def main() -> None:
    _run_app(make_app())


def script(command: Callable[..., None]) -> None:
    """Run one command as a standalone script, like those in steps/, utils/ and local/."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(cls=BriefHelpCommand)(command)
    _run_app(app)


def _run_app(app: typer.Typer) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and diarkit uses only one
    tune_memory_management()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that jobs are cancelled, as on Ctrl-C
    handler = logging.StreamHandler()
    handler.setFormatter(MessageFormatter())
    logging.basicConfig(handlers=[handler])
    try:
        app()
    except DiarkitError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(sanitize_message(f"error: {error.filename or 'system'}: {error.strerror or error}"))
