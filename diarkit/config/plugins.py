"""Plugins: the functions that options such as `--sad` and `--system` name as `module:function`, and their files."""

import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from diarkit.audio.files import get_file_state
from diarkit.config import Settings
from diarkit.config.catalogue import PLUGIN_NAME_PATTERN, Options
from diarkit.errors import SettingsError

SEARCH_PATH_VARIABLE = "DIARKIT_PATH"  # additional import directories; a recipe adds its caller's working directory

_import_lock = threading.RLock()
_imported_file_states: dict[str, object] = {}  # by top-level module, the state of its files when it was imported


def locate_plugin_modules(options: Options) -> dict[str, str]:
    """Return the file or directory of each top-level module that `options` names, by module name."""
    module_paths = {}
    for name in filter(
        PLUGIN_NAME_PATTERN.fullmatch, (options.get(setting) or "" for setting in ("system", "sad", "embedding_model"))
    ):
        with suppress(SettingsError):  # `load_plugin` raises it later, if the plugin is used
            module_paths[_get_top_level_module(name)] = str(_locate_module(name))
    return module_paths


def validate_plugins(settings: Settings) -> None:
    """Import the system and detector plugins in `settings`, so that errors are raised before any processing."""
    for name in filter(PLUGIN_NAME_PATTERN.fullmatch, [settings.system.system, settings.sad.sad]):
        load_plugin(name)


def list_source_files(module_paths: Iterable[str]) -> list[str]:
    """List the files whose modification invalidates a result: each module, or every module of a package."""
    return [
        str(file)
        for module_path in map(Path, module_paths)
        for file in sorted(module_path.rglob("*.py")) or [module_path]
    ]


def extend_import_path(directories: Iterable[str | Path]) -> None:
    """Append `directories` to `sys.path`, where the user's files cannot shadow a library."""
    sys.path.extend(directory for directory in dict.fromkeys(map(str, directories)) if directory not in sys.path)
    importlib.invalidate_caches()


def load_plugin(name: str) -> Callable[..., Any]:
    """Import the function `name`. Reimport its module if a source file has changed since the last import."""
    with _import_lock:
        module_path = _locate_module(name)
        module_name = _get_top_level_module(name)
        file_states = {file: get_file_state(file) for file in list_source_files([str(module_path)])}
        if _imported_file_states.get(module_name, file_states) != file_states:
            for module in [module for module in sys.modules if _get_top_level_module(module) == module_name]:
                del sys.modules[module]
            for file in file_states:  # the bytecode cache misses an edit with the same size and mtime in seconds
                Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
        _imported_file_states[module_name] = file_states
        try:
            function = resolve_name(name)
        except Exception as error:  # the module's top-level code may raise anything
            raise SettingsError(
                f"{name}: cannot import it from {module_path}: {type(error).__name__}: {error}"
            ) from error
    if not callable(function):
        raise SettingsError(f"{name} in {module_path} is not a function")
    return function


def _get_top_level_module(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def _locate_module(name: str) -> Path:
    module_name = _get_top_level_module(name)
    if module_name == "__main__":
        raise SettingsError(f"{name}: jobs cannot import the main script; put the function in a module of its own")
    if module_name not in sys.modules and not importlib.util.find_spec(module_name):
        extend_import_path([Path.cwd(), *filter(None, os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep))])
    spec = importlib.util.find_spec(module_name)
    if not spec:
        raise SettingsError(
            f"{name}: no module {module_name!r} is installed, on PYTHONPATH, "
            f"or in the working directory as {module_name}.py"
        )
    return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or module_name)).absolute()
