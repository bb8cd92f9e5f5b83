#!/usr/bin/env python3
"""Diarize prepared data directories with each system."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, NamedTuple

from console import parse_names, print_message
from corpora.decoders import require_decoders
from corpus import TRAIN_SET, select_parts
from results import (
    SystemResult,
    add_results,
    choose_row_name,
    exit_with_partial_failure,
    invalidate_results,
    read_earlier_results,
    to_directory_name,
)
from typer import Argument, Option

from diarkit.cli import script
from diarkit.cli.options import Cmd, Config, Model, Nj
from diarkit.config import SYSTEMS, Options, Settings, SystemSettings
from diarkit.config.plugins import validate_plugins
from diarkit.datadir.ids import sanitize_id
from diarkit.datadir.reader import DataDir
from diarkit.errors import DiarkitError, FailedMeetings, SettingsError
from diarkit.formats.conf import combine_options, format_conf_lines
from diarkit.parallel.runner import JobConfig
from diarkit.stages.stage import run_stage

PreparedArgument = Annotated[Path, Argument(help="The directory of prepared data directories.")]
ResultsArgument = Annotated[Path, Argument(help="The list of results to write. The outputs go in its directory.")]
NamesOption = Annotated[str, Option(help="Names in quotes; by default all.")]
SystemsOption = Annotated[str, Option(help="Names in quotes, or all; by default that of --config, or else diarkit's.")]
AdaptedOption = Annotated[Path | None, Option(help="Also run fusion with this model, as fusion+adapted.")]
SpeechOption = Annotated[str | None, Option(help="As for diarkit diarize: reference takes it from the rttm.")]
SadOption = Annotated[str | None, Option(help="As for diarkit diarize: a speech detector's name, or module:function.")]
CheckOption = Annotated[bool, Option(help="Only check the options, the conf files and the launcher.")]
DEFAULT_CONF_FILENAME = "diarize.conf"
SPEECH_LABELS = {"reference": "given", "oracle": "ORACLE"}


class SystemConfig(NamedTuple):
    """A system's options, with the name of its table rows and output directories."""

    name: str
    options: Options

    @classmethod
    def from_options(cls, name: str, options: Options) -> "SystemConfig":
        """Validate `options`, including any plugins that they name."""
        try:
            validate_plugins(Settings.from_options(options))
        except SettingsError as error:
            raise SettingsError(f"{name}: {error}") from None
        return cls(name, options)

    @property
    def options_text(self) -> str:
        return shlex.join(format_conf_lines({name: value for name, value in self.options.items() if name != "system"}))

    def diarize(
        self, data: DataDir, exp_directory: Path, jobs: JobConfig, features: DataDir | None = None
    ) -> SystemResult:
        """Diarize `data`, or the `features` that were made from it. Reuse finished meetings, and record failures."""
        output_directory = (exp_directory / data.path.name / to_directory_name(self.name)).absolute()
        failures = {}
        print_message(f"{output_directory}: {len(data.meetings)} meetings")
        try:
            run_stage("diarize", features or data, output_directory, self.options, jobs)
        except FailedMeetings as error:
            failures = error.reasons
            print_message(str(error))
        except DiarkitError as error:
            failures = dict.fromkeys(data.meetings, str(error))
            print_message(str(error))
        meetings = DataDir(output_directory).meetings if data.meetings.keys() - failures.keys() else {}
        origins = [meeting.origin for meeting_id, meeting in meetings.items() if meeting_id not in failures]
        speech_labels = {SPEECH_LABELS.get(origin.speech, origin.speech) for origin in origins if origin.speech}
        return SystemResult(
            data=str(data.path.absolute()),
            system=self.name,
            hypothesis=str(output_directory),
            speech="+".join(sorted(speech_labels)) or "-",
            speakers_given=any(origin.bounded for origin in origins),
            options=self.options_text,
            failed=failures,
        )


def get_system_name(options: Options) -> str:
    return str(options.get("system", SystemSettings.system))


def parse_systems(systems: str, adapted_model: Path | None) -> dict[str, Options]:
    """Return the options that select each system, by the name of its rows."""
    names = SYSTEMS if systems.strip().lower() == "all" else parse_names(systems, SYSTEMS, "system", allow_plugins=True)
    system_options: dict[str, Options] = {name: {"system": name} for name in names}
    if adapted_model:
        system_options["fusion+adapted"] = {"system": "fusion", "fusion_model": str(adapted_model.absolute())}
    return system_options


def open_data_dirs(paths: Iterable[Path]) -> Mapping[Path, DataDir]:
    """Open all directories, so that an invalid table or a missing decoder is reported before any is processed."""
    data_dirs = {path: DataDir(path) for path in paths}
    meetings = (meeting for data in data_dirs.values() for meeting in data.meetings.values())
    require_decoders(entry for meeting in meetings for entry in meeting.mics.values())
    return data_dirs


def main(
    data: PreparedArgument,
    results: ResultsArgument,
    systems: SystemsOption = "",
    sets: Annotated[str, Option(help=f"Names in quotes; by default all but {TRAIN_SET}.")] = "",
    conditions: NamesOption = "",
    speech: SpeechOption = None,
    sad: SadOption = None,
    config: Config = None,
    model: Model = None,
    adapted: AdaptedOption = None,
    nj: Nj = 1,
    cmd: Cmd = "",
    check: CheckOption = False,
) -> None:
    """Run the systems on every set and condition. Add the results, with any failures, to those of earlier runs."""
    options = combine_options(config, {"speech": speech, "sad": sad, "model": model})
    jobs = JobConfig(nj, cmd)
    system_configs = [
        SystemConfig.from_options(name, {**options, **system_options})
        for name, system_options in parse_systems(systems or get_system_name(options), adapted).items()
    ]
    if check:
        return
    parts = select_parts(data, sets, conditions)
    data_dirs = open_data_dirs([path for path, part in parts.items() if sets or part.set != TRAIN_SET] or parts)
    earlier_results = read_earlier_results(results)
    hint = sad or (sanitize_id(config.stem) if config and config.name != DEFAULT_CONF_FILENAME else "")
    system_configs = [
        system._replace(name=choose_row_name(system.name, system.options_text, hint, earlier_results))
        for system in system_configs
    ]
    rerun_keys = {(str(path.absolute()), system.name) for path in data_dirs for system in system_configs}
    invalidate_results(
        results, [result for result in earlier_results if (result.data, result.system) not in rerun_keys]
    )
    new_results = [
        system.diarize(data_dir, results.parent, jobs) for data_dir in data_dirs.values() for system in system_configs
    ]
    add_results(results, earlier_results, new_results)
    if any(result.failed for result in new_results):
        exit_with_partial_failure("some meetings failed")


if __name__ == "__main__":
    script(main)
