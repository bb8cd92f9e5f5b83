"""Run-time checks of the public functions' arguments against their annotations."""

import inspect
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from numbers import Integral, Real
from os import PathLike
from threading import Event
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from diarkit.errors import InputError
from diarkit.timeline import Turn

P = ParamSpec("P")
R = TypeVar("R")

# For each annotation, the accepted classes and its description in error messages.
SIMPLE_TYPES: dict[Any, tuple[Any, str]] = {
    bool: (int | np.bool_, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "a string"),
    PathLike: (PathLike, "a path"),
    NoneType: (NoneType, "None"),
    Callable: (Callable, "a function"),
    Event: (Event, "a threading.Event"),
}
TUPLE_DESCRIPTIONS = {tuple: "(start, end)", Turn: "(start, end, speaker)"}  # lists and array rows also match
COLLECTION_TYPES = {Iterable: Iterable, Collection: Collection, Sequence: Collection, list: Collection}


def check_argument_types(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` raise InputError for an argument of the wrong type. Values are not checked."""
    signature = inspect.signature(function)

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            annotation = signature.parameters[name].annotation
            if not _matches_annotation(value, annotation):
                raise InputError(f"{name} takes {_describe_annotation(annotation)}; not {reprlib.repr(value)}")
        return function(*args, **kwargs)

    return wrapper


def _matches_annotation(value: Any, annotation: Any) -> bool:
    """Check `value` without consuming iterators. Third-party annotations, such as ArrayLike, match anything."""
    origin = get_origin(annotation) or annotation
    type_args = get_args(annotation)
    if origin in (Union, UnionType):
        return any(_matches_annotation(value, type_arg) for type_arg in type_args)
    if origin in SIMPLE_TYPES:
        return isinstance(value, SIMPLE_TYPES[origin][0]) and (origin is bool or not isinstance(value, bool))
    if origin in (Mapping, dict):
        return isinstance(value, Mapping) and all(_matches_annotation(item, type_args[1]) for item in value.values())
    if origin in TUPLE_DESCRIPTIONS or origin in COLLECTION_TYPES:
        if isinstance(value, str | bytes) or not isinstance(value, COLLECTION_TYPES.get(origin, Iterable)):
            return False
        if origin in TUPLE_DESCRIPTIONS or not isinstance(value, Collection):
            return True
        return all(_matches_annotation(item, type_args[0]) for item in value)
    return isinstance(value, origin) if getattr(origin, "__module__", "").startswith("diarkit.") else True


def _describe_annotation(annotation: Any) -> str:
    origin = get_origin(annotation) or annotation
    type_args = get_args(annotation)
    if origin in (Union, UnionType):
        descriptions = [_describe_annotation(type_arg) for type_arg in type_args if type_arg not in (NoneType, str)]
        return ", or ".join(descriptions) or SIMPLE_TYPES[str][1]
    if origin in (Mapping, dict):
        return "a dict" if type_args[1] is Any else f"a dict with {_describe_annotation(type_args[1])} for each id"
    if origin in COLLECTION_TYPES:
        item_type = type_args[0]
        item = TUPLE_DESCRIPTIONS.get(get_origin(item_type) or item_type) or getattr(item_type, "__name__", "paths")
        return "a list" if item_type is Any else f"a list of {item}"
    return SIMPLE_TYPES[origin][1] if origin in SIMPLE_TYPES else f"a {origin.__name__}"
