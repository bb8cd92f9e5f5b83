"""Progress reporting and cancellation of an API call. Outside `monitor_call`, these functions have no effect."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Event
from typing import TypeVar

from diarkit.errors import Cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")

ProgressCallback = Callable[[float], object]  # receives the completed fraction of the work

# The approximate fraction of the remaining time that each step takes. No system runs all steps, and their order varies.
STEP_TIME_FRACTIONS = {
    "delays": 0.25,
    "spectra": 0.1,
    "detector": 0.15,
    "segmentation": 0.8,
    "embedding": 0.5,
    "spatial": 0.4,
    "xvectors": 0.9,
    "resegmentation": 0.95,
}


@dataclass
class _CallMonitor:
    progress: ProgressCallback | None = None
    cancel: Event | None = None
    completed_fractions: dict[str, float] = field(default_factory=dict)  # by step


_current_monitor: ContextVar[_CallMonitor | None] = ContextVar("monitor", default=None)


@contextmanager
def monitor_call(progress: ProgressCallback | None, cancel: Event | None) -> Iterator[None]:
    """Call `progress` with 0, increasing fractions, and 1 on success. Setting `cancel` cancels the block."""
    token = _current_monitor.set(_CallMonitor(progress, cancel))
    try:
        raise_if_cancelled()
        if progress:
            progress(0.0)
        yield
    finally:
        _current_monitor.reset(token)
    if progress:
        progress(1.0)


def raise_if_cancelled() -> None:
    """Raise `Cancelled` if the cancel event is set. Every long loop calls this several times a second."""
    monitor = _current_monitor.get()
    if monitor and monitor.cancel and monitor.cancel.is_set():
        raise Cancelled("the call was cancelled")


def report_progress(step: str, completed_fraction: float) -> None:
    """Report the completed fraction of `step`, a key of `STEP_TIME_FRACTIONS`. An empty `step` is ignored."""
    monitor = _current_monitor.get()
    if monitor and monitor.progress and step and completed_fraction > monitor.completed_fractions.get(step, 0):
        monitor.completed_fractions[step] = min(completed_fraction, 1)
        remaining_fraction = math.prod(
            1 - STEP_TIME_FRACTIONS[name] * fraction for name, fraction in monitor.completed_fractions.items()
        )
        monitor.progress(1 - remaining_fraction)


def track_progress(step: str, items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, and report each as an equal fraction of `step`."""
    item_list = list(items)
    for count, item in enumerate(item_list, 1):
        yield item
        report_progress(step, count / len(item_list))


def propagate_cancellation(function: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """Wrap `function` for another thread, where it shares this thread's cancel event and reports no progress."""
    monitor = _current_monitor.get()
    cancel = monitor.cancel if monitor else None

    def wrapper(item: Item) -> Result:
        with monitor_call(None, cancel):
            return function(item)

    return wrapper
