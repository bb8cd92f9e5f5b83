"""Writes diarkit/config/keywords.py from the settings: `python tests/keywords.py`. A test checks that it is current."""

import json
import textwrap
from pathlib import Path
from typing import Literal, get_args, get_origin

from diarkit.config import FIELDS, PRESETS

OUTPUT_PATH = Path(__file__).parents[1] / "diarkit/config/keywords.py"
HEADER = '''"""The settings as typed keywords. tests/keywords.py writes this file from their dataclasses."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

File = str | PathLike[str]


class Keywords(TypedDict, total=False):
    """The options of the command line, with `_` for `-`. None counts as not given. Times are in seconds."""

    model: File | Sequence[File] | None
    """A model from `diarkit train`, or one of each kind."""
'''


def format_annotation(setting):
    if get_origin(setting.type) is Literal:
        return f"Literal{json.dumps(get_args(setting.type))}"
    if setting.type is str:
        return "str" if "names" in setting.metadata else "File"
    return (get_args(setting.type) or [setting.type])[0].__name__


def format_docstring(setting):
    names = setting.metadata.get("names")
    text = setting.metadata["help"] + (f" One of {', '.join(names)}, or module:function." if names else "")
    overrides = "".join(
        f"; {name}: {preset[setting.name]}" for name, preset in PRESETS.items() if setting.name in preset
    )
    text += "" if setting.default in (None, "") else f" Default: {setting.default}{overrides}."
    return textwrap.fill(f'"""{text}"""', 120, initial_indent="    ", subsequent_indent="    ")


def generate_source():
    settings = [setting for name, setting in FIELDS.items() if name != "speech"]  # each function has its own
    entries = [
        f"    {setting.name}: {format_annotation(setting)} | None\n{format_docstring(setting)}\n"
        for setting in settings
    ]
    return HEADER + "".join(entries)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_source())
