"""Kaldi's conf files: one `--name=value` a line, with `#` comments. A bare `--name` is true."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from diarkit.config import MODEL_SETTINGS, parse_option
from diarkit.config.unused_options import reject_unused_options
from diarkit.errors import InputError, SettingsError
from diarkit.formats.model_file import read_model
from diarkit.formats.text import read_lines

OPTION_LINE = re.compile(r"--([\w-]+)(?:\s*=\s*(.*?))?(?:\s+#.*)?")
REMOVED_SETTINGS = ("same_voice",)  # in the settings.conf that earlier releases wrote into data directories


def read_conf(path: Path) -> dict[str, object]:
    """Return the validated value of each setting. As in Kaldi, the last line for a setting wins."""
    options: dict[str, object] = {}
    for line in read_lines(path, comments=("#",)):
        match = OPTION_LINE.fullmatch(line.text)
        if not match:
            raise SettingsError(str(line.make_error(f"expected --name=value, found {line.text!r}")))
        name = match[1].replace("-", "_")
        if name in REMOVED_SETTINGS:
            continue
        try:
            value = "true" if match[2] is None else match[2]
            options |= _resolve_model_options(value) if name == "model" else {name: parse_option(name, value)}
        except InputError as error:
            raise SettingsError(str(line.make_error(str(error)))) from None
    return options


def combine_options(config: str | PathLike[str] | None, options: Mapping[str, object]) -> dict[str, object]:
    """Overlay `options` on the conf file `config`, and reject any that the selected system does not read."""
    combined = overlay_options(config, options)
    reject_unused_options(options, combined)
    return combined


def overlay_options(config: str | PathLike[str] | None, options: Mapping[str, object]) -> dict[str, object]:
    """Merge as `combine_options` does, unchecked: a stage checks the options once it knows the inherited ones."""
    explicit_options = {name: value for name, value in options.items() if value is not None}
    model_options = _resolve_model_options(explicit_options.pop("model", ()))
    return (read_conf(Path(config)) if config else {}) | model_options | explicit_options


def _resolve_model_options(paths: Any) -> dict[str, object]:
    """Map each `--model` path to the setting that takes a model of that file's kind."""
    options: dict[str, object] = {}
    for path in paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]:
        if not isinstance(path, str | PathLike):
            raise SettingsError(f"model takes a path, or a list of paths; not {paths!r:.60}")
        kind = read_model(Path(path)).kind
        name = MODEL_SETTINGS.get(kind)
        if name is None:
            raise SettingsError(f"{path}: no setting takes a model of kind {kind}")
        if name in options:
            raise SettingsError(f"{path}: a second model of kind {kind}")
        options[name] = parse_option(name, path)
    return options


def format_conf_lines(options: Mapping[str, object]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in options.items()
        if value not in (None, "")
    ]
