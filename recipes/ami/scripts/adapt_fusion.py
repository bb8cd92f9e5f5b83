#!/usr/bin/env python3
"""Adapt fusion's networks to a corpus's train set, with `diarkit train fusion`."""

import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from console import parse_names, print_message
from corpus import TRAIN_SET, select_parts
from run_corpus import CheckOption, PreparedArgument, open_data_dirs
from stamps import is_up_to_date, write_stamp
from typer import Argument, Option

from diarkit.audio.source import compute_fingerprint
from diarkit.cli import script
from diarkit.cli.options import Config, Model
from diarkit.config import TrainingSettings
from diarkit.config.setting import parse_setting_value
from diarkit.datadir.reader import DataDir
from diarkit.errors import DiarkitError
from diarkit.formats.conf import combine_options
from diarkit.formats.model_file import BUILTIN_MODEL_DIRECTORY
from diarkit.parallel.cpus import count_usable_cpus
from diarkit.version import VERSION

CONDITION_PRIORITY = "MDM", "SDM", "MIX"  # training on an array also covers its first microphone alone


def open_training_data(root: Path, conditions: str) -> DataDir:
    paths = {part.condition: path for path, part in select_parts(root, TRAIN_SET, conditions).items()}
    path = next(paths[condition] for condition in (*CONDITION_PRIORITY, *paths) if condition in paths)
    return open_data_dirs([path])[path]


def list_training_inputs(data: DataDir) -> list[object]:
    """Return everything that training reads from the meetings, without decoding audio."""
    return [
        (
            meeting_id,
            meeting.mics,
            list(map(compute_fingerprint, meeting.mics.values())),
            meeting.uem,
            meeting.reference and meeting.reference.turns,
        )
        for meeting_id, meeting in data.meetings.items()
    ]


def main(
    data: PreparedArgument,
    adapted: Annotated[Path, Argument(help="The model to write.")],
    condition: Annotated[str, Option(help=f"By default the first prepared of {', '.join(CONDITION_PRIORITY)}.")] = "",
    conditions: Annotated[str, Option(help="The prepared conditions; by default all.")] = "",
    parts: Annotated[str, Option(help="As for diarkit train.")] = "",
    steps: Annotated[str, Option(help="As for diarkit train.")] = "",
    config: Config = None,
    model: Model = None,
    nj: Annotated[int, Option(min=1, help="Threads, up to the number of CPUs.")] = 1,
    check: CheckOption = False,
) -> None:
    """Start from a fusion --model, or else the one shipped. A model made from the same inputs is kept."""
    parse_names(condition, parse_names(conditions, CONDITION_PRIORITY, "condition"), "prepared condition")
    overrides = {name: value for name, value in (("parts", parts), ("steps", steps)) if value}
    fields = TrainingSettings.__dataclass_fields__
    arguments = [f"--{name}={parse_setting_value(fields[name], value)}" for name, value in overrides.items()]
    options = combine_options(config, {"model": model})
    if not find_spec("torch"):
        raise DiarkitError("training needs torch, which is not installed: pip install torch")
    if check:
        return
    train = open_training_data(data, condition or conditions)
    initial_model = options.get("fusion_model")
    model_fingerprint = compute_fingerprint(str(initial_model or BUILTIN_MODEL_DIRECTORY / "fusion.npz"))
    inputs = VERSION, list_training_inputs(train), overrides, options, model_fingerprint
    stamp_path = adapted.with_suffix(".stamp")
    if is_up_to_date(stamp_path, inputs, [adapted]):
        print_message(f"{adapted} is up to date")
        return
    arguments += ["--system=fusion", f"--nj={min(nj, count_usable_cpus())}"]
    arguments += [f"--{name}={path}" for name, path in (("config", config), ("start", initial_model)) if path]
    command = ["diarkit", "train", "fusion", str(train.path), str(adapted), *arguments]
    print_message(shlex.join(command))
    adapted.parent.mkdir(parents=True, exist_ok=True)
    status = subprocess.run([sys.executable, "-m", *command]).returncode
    if status:
        raise DiarkitError(f"training ended with status {status}")
    write_stamp(stamp_path, inputs, [adapted])


if __name__ == "__main__":
    script(main)
