"""Dataclass fields for settings, with their help text, the source of their default, and their valid values."""

import math
from collections.abc import Collection
from dataclasses import Field, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from diarkit.config.catalogue import PLUGIN_NAME_PATTERN
from diarkit.errors import SettingsError

T = TypeVar("T")


def make_paper_field(default: T, help_text: str, minimum: float = 0, maximum: float = math.inf) -> T:
    """Define a setting whose default is the paper's."""
    return field(
        default=default, metadata={"help": help_text, "default_source": "the paper's", "range": (minimum, maximum)}
    )


def make_field(default: T, help_text: str, minimum: float = 0, maximum: float = math.inf) -> T:
    """Define a setting with diarkit's default: the paper gives no value, or another value scores better."""
    return field(default=default, metadata={"help": help_text, "default_source": "ours", "range": (minimum, maximum)})


def make_model_field(help_text: str) -> str:
    """Define a setting that names a file, a directory or a hub model. `stages.model_paths` resolves it to a path."""
    return field(default="", metadata={"help": help_text, "default_source": "ours", "is_model_name": True})


def allow_plugin(setting: str, names: Collection[str]) -> str:
    """Restrict the field `setting` to one of `names`, or a plugin given as `module:function`."""
    base_field: Any = setting
    return field(default=base_field.default, metadata={**base_field.metadata, "names": names})


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_setting_value(setting: Field[Any], value: object) -> object:
    """Validate `value`, a Python object or the text of a conf file, and convert it to the type of `setting`."""
    value_type = setting.type
    flag = format_flag(setting.name)
    if get_origin(value_type) is Literal:
        if not isinstance(value, str) or value not in get_args(value_type):
            raise SettingsError(f"{flag} is one of {', '.join(get_args(value_type))}; not {value!r:.60}")
        return value
    names = setting.metadata.get("names")
    if names:
        if not isinstance(value, str) or not (value in names or PLUGIN_NAME_PATTERN.fullmatch(value)):
            raise SettingsError(f"{flag} is one of {', '.join(names)}, or module:function; not {value!r:.60}")
        return value
    if value_type is str:
        if not isinstance(value, str | PathLike):
            raise SettingsError(f"{flag} takes a path, not {value!r:.60}")
        if not value or setting.metadata.get("is_model_name"):
            return fspath(value)
        return str(Path(value).absolute())  # jobs must find the file from any directory
    if value_type is bool:
        if str(value).lower() not in ("true", "false"):
            raise SettingsError(f"{flag} is true or false, not {value!r:.60}")
        return str(value).lower() == "true"
    is_integer = int in (value_type, *get_args(value_type))
    number = _parse_number(value, is_integer)
    minimum, maximum = setting.metadata["range"]
    if not (minimum <= number <= maximum and math.isfinite(number)):
        type_name = "whole number" if is_integer else "number"
        raise SettingsError(f"{flag} takes a {type_name} {_describe_range(minimum, maximum)}, not {value!r:.60}")
    return number


def _describe_range(minimum: float, maximum: float) -> str:
    if minimum == -math.inf:
        return "that is finite"
    return f"from {minimum:g} to {maximum:g}" if maximum < math.inf else f"from {minimum:g} up"


def _parse_number(value: Any, is_integer: bool) -> float:
    try:
        return int(str(value)) if is_integer else float(str(value))
    except ValueError:
        return math.nan
