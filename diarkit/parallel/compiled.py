"""The decorator of the functions that numba compiles and caches on disk.

numba's default cache does not suit concurrent jobs. It lists all specializations of a function in one index, which it
rewrites without a lock, and it ignores changes to other source files. So each specialization gets a unique name, and
thereby a separate index, and is compiled under a lock.
"""

import inspect
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np

from diarkit.parallel.locks import hold_file_lock

Function = TypeVar("Function", bound=Callable[..., Any])

TARGET_KEY = [sys.implementation.cache_tag, numba.__version__, np.__version__, llvm.get_host_cpu_name()]
TARGET_KEY += [os.environ.get(name, "") for name in ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")]
with suppress(RuntimeError):  # LLVM cannot query the features of every CPU
    TARGET_KEY.append(llvm.get_host_cpu_features().flatten())


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit(**options)` that caches on disk and releases the GIL."""

    def decorate(function: Function) -> Function:
        return cast(Function, _CompiledFunction(function, options))

    return decorate


class _CompiledFunction:
    """A function that is compiled on its first call with each signature. It takes positional arguments only."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.function = function
        self.options = options
        self.source = Path(inspect.getfile(function)).read_bytes()  # read now: an upgrade may replace it during a job
        self.dispatchers: dict[tuple[object, ...], Any] = {}

    def __call__(self, *arguments: object) -> Any:
        signature = tuple(map(numba.typeof, arguments))
        if signature not in self.dispatchers:
            self.dispatchers[signature] = self._load_dispatcher(signature)
        return self.dispatchers[signature](*arguments)

    def _load_dispatcher(self, signature: tuple[object, ...]) -> Any:
        cache_key = repr((TARGET_KEY, signature, self._list_dependencies()))
        name = f"{self.function.__name__}_{sha256(cache_key.encode()).hexdigest()[:20]}"
        try:
            dispatcher = self._make_dispatcher(name, cache=True)
        except RuntimeError:  # numba found no writable cache directory
            return self._make_dispatcher(name)
        ready_marker = Path(dispatcher.stats.cache_path, f"{name}.ready")
        with suppress(OSError):  # on a full disk the code is usable, though not cached
            with suppress(EOFError, pickle.UnpicklingError):
                if ready_marker.exists():  # loading from the cache needs no lock
                    dispatcher.compile(signature)
                    return dispatcher
            with hold_file_lock(ready_marker.with_suffix(".lock")):
                try:
                    dispatcher.compile(signature)
                except (EOFError, pickle.UnpicklingError):  # a corrupt cache file
                    dispatcher.recompile()  # empties the index
                    dispatcher.compile(signature)
                ready_marker.touch()
            return dispatcher
        return dispatcher if dispatcher.signatures else self._make_dispatcher(name)

    def _make_dispatcher(self, name: str, cache: bool = False) -> Any:
        """Apply `numba.njit` to a copy of the function called `name`, whose compiled callees are dispatchers too."""
        callees = {
            callee_name: value._make_dispatcher(callee_name)
            for callee_name, value in self._get_referenced_globals().items()
            if isinstance(value, _CompiledFunction)
        }
        copy = FunctionType(self.function.__code__, self.function.__globals__ | callees)
        copy.__qualname__ = name
        return numba.njit(nogil=True, cache=cache, **self.options)(copy)

    def _get_referenced_globals(self) -> dict[str, object]:
        return {name: self.function.__globals__.get(name) for name in self.function.__code__.co_names}

    def _list_dependencies(self) -> list[object]:
        """List the function's source file, and its numeric constants and callees, which other modules may define."""
        values = self._get_referenced_globals().values()
        constants = [value for value in values if isinstance(value, int | float | np.number)]
        callee_dependencies = [value._list_dependencies() for value in values if isinstance(value, _CompiledFunction)]
        return [self.source, constants, *callee_dependencies]
