#!/usr/bin/env python3
"""Run and time diarkit's systems, and any peers, on prepared data directories."""

import re
import shlex
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from bench.experiment import BUILTIN_BEAMFORMER, BenchmarkSystem, Experiment
from bench.programs import Beamformer, Diarizer, DiarkitStage, read_peers
from bench.timing import JobTimer
from console import parse_names
from corpus import select_parts
from results import (
    SystemResult,
    add_results,
    choose_row_name,
    exit_with_partial_failure,
    invalidate_results,
    read_earlier_results,
)
from typer import Argument, Option, Typer
from typer.main import get_command

from diarkit.cli import script, stages
from diarkit.config import FIELDS, SYSTEMS, Settings
from diarkit.datadir.ids import sanitize_id
from diarkit.errors import InputError
from diarkit.formats.conf import combine_options, format_conf_lines, read_conf

SPEECH_LABELS = {"detect": "detected", "reference": "given"}
RESERVED_OPTIONS = {"--system": "--systems", "--speech": "--speech", "--config": "--config", "--nj": "--nj"}


def split_options(text: str) -> list[str]:
    """Split --diarize-opts. Reject options that would contradict a row's labels, or change how it is timed."""
    try:
        arguments = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--diarize-opts: {error}") from None
    for name in (argument.partition("=")[0] for argument in arguments):
        if name == "--cmd":
            raise InputError("--diarize-opts cannot hold --cmd: jobs that run elsewhere cannot be timed")
        if name in RESERVED_OPTIONS:
            raise InputError(f"--diarize-opts cannot hold {name}; give {RESERVED_OPTIONS[name]} to the recipe itself")
    return arguments


def check_options(arguments: list[str]) -> None:
    """Validate `arguments` as `diarkit diarize` would, but before the earlier tables are removed."""
    app = Typer(add_completion=False)
    app.command()(stages.diarize)
    parameters = get_command(app).make_context("diarkit diarize", ["DATA", "OUT", *arguments]).params
    settings = {name: value for name, value in parameters.items() if name in FIELDS or name == "model"}
    Settings.from_options(combine_options(parameters["config"], settings))


def build_systems(
    names: list[str], speech_modes: list[str], arguments: list[str], expanded_arguments: list[str]
) -> list[BenchmarkSystem]:
    """Return each system in each speech mode. `expanded_arguments` are `arguments` with the conf file's contents."""
    options_text = shlex.join(expanded_arguments)
    speakers_given = bool(re.search("--(num|min|max)-speakers", options_text))
    return [
        BenchmarkSystem(
            DiarkitStage("diarize", ("--system", name, "--speech", speech, *arguments)),
            SystemResult("", name, None, SPEECH_LABELS[speech], speakers_given, options_text),
        )
        for name in names
        for speech in speech_modes
    ]


def main(
    data: Annotated[Path, Argument(help="The directory of prepared data directories.")],
    exp: Annotated[Path, Argument(help="Output directory: the outputs, the logs and results.jsonl.")],
    systems: Annotated[str, Option(help="Names in quotes; by default all.")] = "",
    sets: Annotated[str, Option(help="Names in quotes; by default all.")] = "",
    conditions: Annotated[str, Option(help="Names in quotes; by default all.")] = "",
    speech: Annotated[str, Option(help="detect, reference, or both in quotes.")] = "detect",
    config: Annotated[Path | None, Option(help="A conf file for diarkit.")] = None,
    diarize_opts: Annotated[str, Option(help="More options for diarkit diarize, in quotes.")] = "",
    peers: Annotated[Path | None, Option(help="Lines of: diarizer|beamformer NAME COMMAND.")] = None,
    resume: Annotated[bool, Option(help="Keep the results that are up to date, with the times they took.")] = False,
    repeats: Annotated[int, Option(min=1, help="How often start-up is measured, at most.")] = 3,
    nj: Annotated[int, Option(min=1, help="Number of parallel jobs.")] = 1,
    check: Annotated[bool, Option(help="Only check the options that need no data.")] = False,
) -> None:
    """Run every system on every set and condition. A failure affects only the rows that depend on it."""
    extra_arguments = split_options(diarize_opts)
    conf_arguments = ["--config", str(config)] if config else []
    arguments = [*conf_arguments, *extra_arguments]
    expanded_arguments = [*(format_conf_lines(read_conf(config)) if config else []), *extra_arguments]
    names = parse_names(systems, SYSTEMS, "system", allow_plugins=True)
    diarkit_systems = build_systems(names, parse_names(speech, SPEECH_LABELS, "speech"), arguments, expanded_arguments)
    peer_programs = read_peers(peers, [BUILTIN_BEAMFORMER, *SYSTEMS]) if peers else []
    diarizers = [peer for peer in peer_programs if isinstance(peer, Diarizer)]
    beamformers = [peer for peer in peer_programs if isinstance(peer, Beamformer)]
    for name in names:
        check_options(["--system", name, *arguments])
    if check:
        return

    parts = select_parts(data, sets, conditions)
    results_path = exp / "results.jsonl"
    earlier_results = read_earlier_results(results_path)
    hint = sanitize_id(config.stem) if config else ""
    diarkit_systems = [
        BenchmarkSystem(
            program, replace(result, system=choose_row_name(result.system, result.options, hint, earlier_results))
        )
        for program, result in diarkit_systems
    ]
    rerun_keys = {(result.system, result.speech) for _, result in diarkit_systems}
    rerun_keys |= {(peer.name, "detected") for peer in diarizers}
    rerun_paths = {str(path.absolute()) for path in parts}

    def is_rerun(result: SystemResult) -> bool:
        return result.data in rerun_paths and any(
            f"+{result.system}".endswith(f"+{name}") and result.speech == label for name, label in rerun_keys
        )

    earlier_results = [result for result in earlier_results if not is_rerun(result)]
    invalidate_results(results_path, earlier_results)
    timer = JobTimer(uuid.uuid4().hex, nj, resume, repeats)
    beamform_stage = DiarkitStage("beamform", tuple(conf_arguments))
    experiment = Experiment(exp, diarkit_systems, diarizers, beamformers, beamform_stage, timer)
    add_results(results_path, earlier_results, experiment.run(parts))
    if timer.failures:
        exit_with_partial_failure(
            "\n".join(f"{job.directory} failed: {error}" for job, error in timer.failures.items())
        )


if __name__ == "__main__":
    script(main)
