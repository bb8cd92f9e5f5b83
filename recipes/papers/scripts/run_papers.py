#!/usr/bin/env python3
"""Run the systems behind the papers' tables, each once."""

from pathlib import Path
from typing import Annotated

from console import print_message
from corpus import read_parts
from papers.catalogue import choose_tables, list_runs
from papers.jobs import STAGES, list_stage_jobs, plan_jobs, run_pipelines
from results import SystemResult, exit_with_partial_failure, invalidate_results, write_results
from typer import Argument, Option

from diarkit.cli import script
from diarkit.cli.options import Cmd
from diarkit.config import Settings
from diarkit.errors import InputError
from diarkit.parallel.runner import JobConfig


def main(
    data: Annotated[Path, Argument(help="From prepare_papers.py.")],
    conf: Annotated[Path, Argument(help="The directory of conf files.")],
    results: Annotated[Path, Argument(help="The list of results to write. The outputs go in its directory.")],
    only: Annotated[str, Option(help="Names of tables, in quotes; by default all.")] = "",
    nj: Annotated[int, Option(min=1, help="Processes at a time; with --cmd, the jobs of each stage.")] = 1,
    cmd: Cmd = "",
    dry_run: Annotated[bool, Option(help="Print the commands, and run none.")] = False,
    check: Annotated[bool, Option(help="Only check the tables' names, the conf files and the launcher.")] = False,
) -> None:
    """Run the unfinished stages that the chosen tables need. A failure affects only the rows that depend on it."""
    data = data.absolute()
    conf = conf.absolute()
    results = results.absolute()
    runs = list_runs(choose_tables(only))
    parallelism = JobConfig(nj, cmd)
    if check:
        for run in runs:
            Settings.from_options(run.read_options(conf))
        return
    # Plan for every table, so that an output's path does not depend on --only.
    all_pipelines = plan_jobs(list_runs(choose_tables()), read_parts(data), conf, results.parent)
    pipelines = {run: all_pipelines[run] for run in runs if run in all_pipelines}
    if not pipelines:
        required_names = " ".join(dict.fromkeys(run.data for run in runs))
        raise InputError(f"{data} has none of the data that these tables need: {required_names}")
    diarize_jobs = list_stage_jobs(pipelines, "diarize")
    print_message(f"{len(diarize_jobs)} runs, with {sum(job.meeting_count for job in diarize_jobs)} meetings in all")
    if dry_run:
        print(*(job for stage in STAGES for job in list_stage_jobs(pipelines, stage)), sep="\n")
        return

    invalidate_results(results)
    failures = run_pipelines(pipelines, parallelism)
    outputs = {run: jobs[-1].output_directory for run, jobs in pipelines.items()}
    write_results(
        results,
        (
            SystemResult(str(data / run.data), run.system, str(path))
            for run, path in outputs.items()
            if path not in failures
        ),
    )
    if failures:
        exit_with_partial_failure("\n".join(f"{path}: {message}" for path, message in failures.items()))


if __name__ == "__main__":
    script(main)
