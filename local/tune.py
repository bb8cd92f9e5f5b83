#!/usr/bin/env python3
"""Try several conf files and operating points on the dev set, and run the best on the eval set."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from console import print_message
from corpus import select_parts
from make_table import CollarOption, SkipOverlapOption, pool_rows, score_meetings
from results import (
    SystemResult,
    add_results,
    exit_with_partial_failure,
    invalidate_results,
    read_earlier_results,
    to_directory_name,
)
from run_corpus import (
    AdaptedOption,
    CheckOption,
    NamesOption,
    PreparedArgument,
    ResultsArgument,
    SadOption,
    SpeechOption,
    SystemConfig,
    get_system_name,
    open_data_dirs,
    parse_systems,
)
from stamps import compute_digest
from typer import Argument, Option

from diarkit.cli import script
from diarkit.cli.options import Cmd, Config, Model, Nj
from diarkit.config import GROUPS, STAGE_GROUPS, Options, Settings
from diarkit.config.catalogue import get_system_spec
from diarkit.datadir.ids import make_distinct_ids
from diarkit.datadir.reader import DataDir
from diarkit.errors import DiarkitError, InputError
from diarkit.formats.conf import combine_options, format_conf_lines, read_conf
from diarkit.formats.text import write_lines
from diarkit.parallel.runner import JobConfig
from diarkit.stages.stage import run_stage

# The operating points, in search order. The search of each starts from the best configuration so far.
SEARCH_GRID = {
    "merge_threshold": (-3.0, -1.5, 0.0, 1.5, 3.0),
    "speech_threshold": (0.2, 0.35, 0.5, 0.65, 0.8),
    "overlap_threshold": (0.2, 0.35, 0.5, 0.65, 0.8),
}


def build_candidates(
    confs: dict[str, Options], systems: dict[str, Options], base_options: Options, cli_options: Options
) -> dict[str, list[SystemConfig]]:
    """Return the configurations to try, by system. A conf file that names a system applies only to that system.

    Each conf file overrides `base_options`, which are those of --config, and is overridden by `cli_options`.
    """
    candidates: dict[str, list[SystemConfig]] = {}
    for conf_name, conf in confs.items():
        for system, system_options in systems.items():
            if conf.get("system", system_options["system"]) == system_options["system"]:
                options = {**base_options, **conf, **cli_options, **system_options}
                candidates.setdefault(system, []).append(SystemConfig.from_options(f"{system}+{conf_name}", options))
    if not candidates:
        raise InputError(f"every conf file to try names another system than {' or '.join(systems)}")
    return candidates


def open_dev_eval_pairs(
    root: Path, dev_set: str, eval_set: str, conditions: str
) -> Iterator[tuple[str, DataDir, DataDir]]:
    """Yield each condition that both sets have, with its dev and eval directories."""
    dev_paths = {part.condition: path for path, part in select_parts(root, dev_set, conditions).items()}
    eval_paths = {part.condition: path for path, part in select_parts(root, eval_set, conditions).items()}
    shared_conditions = [condition for condition in dev_paths if condition in eval_paths]
    if not shared_conditions:
        raise InputError(f"{dev_set} and {eval_set} have no condition in common")
    data_dirs = open_data_dirs(paths[condition] for condition in shared_conditions for paths in (dev_paths, eval_paths))
    for condition in shared_conditions:
        dev_data = data_dirs[dev_paths[condition]]
        if not any(meeting.reference for meeting in dev_data.meetings.values()):
            raise InputError(f"{dev_paths[condition]}: no rttm here; tuning needs references")
        yield condition, dev_data, data_dirs[eval_paths[condition]]


def has_operating_points(candidate: SystemConfig) -> bool:
    return "decisions" in (get_system_spec(candidate.options["system"]).reads or ())


def vary_setting(candidate: SystemConfig, setting: str, values: Iterable[float]) -> list[SystemConfig]:
    """Return a copy of `candidate` for each of `values` that differs from its value of `setting`."""
    current_value = Settings.from_options(candidate.options).get_options(GROUPS)[setting]
    label = setting.partition("_")[0]
    return [
        SystemConfig(f"{candidate.name}_{label}{value:g}", {**candidate.options, setting: value})
        for value in values
        if value != current_value
    ]


@dataclass
class GridSearch:
    """A search for the lowest pooled DER. Ties go to the first candidate; one with a failed meeting is not ranked."""

    dev_data: DataDir
    exp_directory: Path
    jobs: JobConfig
    collar: float
    skip_overlap: bool
    results: list[SystemResult] = field(default_factory=list)
    best_candidate: SystemConfig | None = None
    best_der: float = math.inf

    def evaluate_candidates(self, candidates: Iterable[SystemConfig]) -> None:
        for candidate in candidates:
            features = self._extract_features(candidate) if has_operating_points(candidate) else None
            result = candidate.diarize(self.dev_data, self.exp_directory, self.jobs, features)
            self.results.append(result)
            if result.failed:
                continue
            der = pool_rows(list(score_meetings(result, self.collar, self.skip_overlap)))["der"]
            if der is not None and der < self.best_der:
                self.best_candidate = candidate
                self.best_der = der

    def _extract_features(self, candidate: SystemConfig) -> DataDir | None:
        """Compute the signal, features and embeddings, once for all candidates with the same front end."""
        front_end = Settings.from_options(candidate.options).get_options(STAGE_GROUPS["features"])
        if front_end["use_feats"] or front_end["use_xvectors"] or front_end["speech"] == "vad":
            return None  # the `features` stage does not copy the tables that these read
        output_directory = (
            self.exp_directory / self.dev_data.path.name / f"features.{compute_digest(front_end)}"
        ).absolute()
        try:
            run_stage("features", self.dev_data, output_directory, candidate.options, self.jobs)
        except DiarkitError:  # `diarize` will raise the same error, and record it in the result
            return None
        return DataDir(output_directory)


def main(
    data: PreparedArgument,
    results: ResultsArgument,
    confs: Annotated[list[Path] | None, Argument(help="The conf files to try; optional with --search.")] = None,
    dev_set: Annotated[str, Option(help="The set on which the best configuration is selected.")] = "dev",
    eval_set: Annotated[str, Option(help="The set on which only the best configuration is run.")] = "eval",
    systems: Annotated[str, Option(help="Names in quotes, or all; by default those of the conf files.")] = "",
    conditions: NamesOption = "",
    search: Annotated[bool, Option(help="Then search the operating points of fusion and neural.")] = False,
    speech: SpeechOption = None,
    sad: SadOption = None,
    config: Config = None,
    model: Model = None,
    adapted: AdaptedOption = None,
    collar: CollarOption = 0,
    skip_overlap: SkipOverlapOption = False,
    nj: Nj = 1,
    cmd: Cmd = "",
    check: CheckOption = False,
) -> None:
    """Select the best settings for each system and condition, and save them as best/<system>_<condition>.conf."""
    if dev_set.lower() == eval_set.lower() or len(f"{dev_set} {eval_set}".replace(",", " ").split()) != 2:
        raise InputError(f"--dev-set and --eval-set are one set each, and differ; not {dev_set!r} and {eval_set!r}")
    base_options = combine_options(config, {})
    cli_options = combine_options(None, {"speech": speech, "sad": sad, "model": model})
    if not (confs or search):
        raise InputError("give conf files to try, or --search")
    conf_options: dict[str, Options] = {"defaults": {}}
    if confs:
        conf_options = dict(zip(make_distinct_ids(confs), map(read_conf, confs), strict=True))
    systems = systems or " ".join(get_system_name({**base_options, **conf}) for conf in conf_options.values())
    candidates_by_system = build_candidates(conf_options, parse_systems(systems, adapted), base_options, cli_options)
    jobs = JobConfig(nj, cmd)
    if search and not any(has_operating_points(candidates[0]) for candidates in candidates_by_system.values()):
        raise InputError(f"--search is for fusion and neural; try conf files for {' and '.join(candidates_by_system)}")
    if check:
        return

    pairs = list(open_dev_eval_pairs(data, dev_set, eval_set, conditions))
    rerun_paths = {str(data_dir.path.absolute()) for _, *data_dirs in pairs for data_dir in data_dirs}
    earlier_results = [
        result
        for result in read_earlier_results(results)
        if result.data not in rerun_paths or result.system.rpartition("+")[0] not in candidates_by_system
    ]
    invalidate_results(results, earlier_results)
    exp_directory = results.parent
    (exp_directory / "best").mkdir(parents=True, exist_ok=True)
    dev_results = []
    eval_results = []
    failed_searches = []
    for condition, dev_data, eval_data in pairs:
        for system, candidates in candidates_by_system.items():
            conf_path = exp_directory / "best" / f"{to_directory_name(system)}_{condition}.conf"
            conf_path.unlink(missing_ok=True)
            grid_search = GridSearch(dev_data, exp_directory, jobs, collar, skip_overlap)
            grid_search.evaluate_candidates(candidates)
            if search and has_operating_points(candidates[0]) and grid_search.best_candidate:
                for setting, values in SEARCH_GRID.items():
                    grid_search.evaluate_candidates(vary_setting(grid_search.best_candidate, setting, values))
            dev_results += grid_search.results
            best = grid_search.best_candidate
            if best:
                print_message(f"{best.name} is best on {dev_data.path.name}; its settings are in {conf_path}")
                write_lines(conf_path, format_conf_lines(best.options))
                eval_results.append(best.diarize(eval_data, exp_directory, jobs))
            else:
                failed_searches.append(f"{system} on {dev_data.path.name}")
    add_results(results, earlier_results, dev_results + eval_results)
    if failed_searches:
        exit_with_partial_failure(
            f"no conf file has a DER over all meetings, so none wins for: {', '.join(failed_searches)}"
        )


if __name__ == "__main__":
    script(main)
