#!/usr/bin/env python3
"""Kill the commands, fill their disk, start them twice and change their input; then check their output."""

import os
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated

from faults.commands import COMMANDS
from faults.inputs import write_template
from faults.place import CleanRuns
from faults.trial import FAULTS, TMPFS_DIRECTORIES, Trial
from joblib import Parallel, delayed
from typer import BadParameter, Exit, Option

from diarkit.cli import script

MAX_ATTEMPTS = 20


def run_until_injected(seed: str, fault: str, commands: list[str], clean_runs: CleanRuns) -> list[Trial]:
    """Draw trials until one injects its fault: a late fault, or a disk with enough space, tests nothing."""
    attempts: list[Trial] = []
    while len(attempts) < MAX_ATTEMPTS and not any(trial.was_injected or trial.failure_message for trial in attempts):
        attempts.append(Trial(f"{seed}/{len(attempts)}", fault, commands, clean_runs).run())
        print(f"{seed} {attempts[-1]}", file=sys.stderr, flush=True)
    return attempts


def main(
    trials: Annotated[int, Option(min=1, help="The number of faults to inject; the kinds alternate.")] = 200,
    seed: Annotated[int, Option(help="The random seed for the commands, steps and faults.")] = 0,
    first: Annotated[int, Option(min=0, help="The index of the first trial, to repeat one.")] = 0,
    faults: Annotated[str, Option(help=f"Some of: {' '.join(FAULTS)}.")] = "",
    commands: Annotated[
        str, Option(help=f"Some of: {' '.join(COMMANDS)}. If none decodes audio, faults that need it use beamform.")
    ] = "",
    nj: Annotated[int, Option(min=1, help="Trials at a time.")] = 1,
) -> None:
    """Run seeded trials on tiny synthetic meetings. The exit status is 1 if any finds a fault in diarkit.

    A full disk is a tmpfs, in a private mount namespace, which `unshare` creates without root.
    """
    kinds = faults.split() or list(FAULTS)
    names = commands.split() or list(COMMANDS)
    unknown = [*(set(kinds) - FAULTS.keys()), *(set(names) - COMMANDS.keys())]
    if unknown:
        raise BadParameter(f"{unknown[0]} is unknown; see --help")
    if TMPFS_DIRECTORIES.keys() & kinds and "FAULT_NAMESPACE" not in os.environ:
        unshare = ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv]
        os.execvpe(unshare[0], unshare, os.environ | {"FAULT_NAMESPACE": "1"})
    signal.signal(signal.SIGINT, signal.default_int_handler)  # the commands would inherit it if it were ignored
    with tempfile.TemporaryDirectory(prefix="faults-") as directory:
        template_directory = Path(directory).resolve() / "stock"
        write_template(template_directory)
        clean_runs = CleanRuns(template_directory)
        indices = range(first, first + trials)
        tasks = (
            delayed(run_until_injected)(f"{seed}/{index}", kinds[index % len(kinds)], names, clean_runs)
            for index in indices
        )
        results = [trial for attempts in Parallel(nj, prefer="threads")(tasks) for trial in attempts]
    print(f"{'fault':12} {'drawn':>6} {'struck':>6} {'failed':>6}")
    for kind in [*kinds, "all"]:
        selected = [trial for trial in results if kind in (trial.fault, "all")]
        injected_count = sum(trial.was_injected for trial in selected)
        failed_count = sum(bool(trial.failure_message) for trial in selected)
        print(f"{kind:12} {len(selected):6} {injected_count:6} {failed_count:6}")
    counts_by_command = Counter(trial.command_name for trial in results if trial.was_injected)
    print("struck:", ", ".join(f"{name} {counts_by_command[name]}" for name in names))
    raise Exit(any(trial.failure_message for trial in results))


if __name__ == "__main__":
    script(main)
