"""`functools.cached_property`, as Python 3.12 has it.

Before 3.12 it holds one lock for all instances. Threads that work on different meetings would wait for each other, and
deadlock where two properties are computed from each other in opposite orders.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy_property(Generic[Value]):
    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self.compute(instance)
        vars(instance)[self.compute.__name__] = value
        return value
