"""Threads within one meeting. The blocks of work do not depend on the thread count, so neither does the result."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from diarkit.parallel.progress import propagate_cancellation, raise_if_cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")

PREFETCH_ITEMS_PER_THREAD = 2  # submitted ahead of the consumer

_thread_count = ContextVar("thread_count", default=1)  # a new thread gets the default, so nested maps are serial


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()


class _ProcessThreadLimit:
    """A reference-counted limit of one thread, for the libraries whose limit is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._exit_stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                _call_in_new_thread(lambda: self._exit_stack.enter_context(_get_controller().limit(limits=1)))
            self._reference_count += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                _call_in_new_thread(self._exit_stack.close)


def _call_in_new_thread(change_limit: Callable[[], object]) -> None:
    """Use a temporary thread: MKL's and OpenMP's limits are thread-local, so no other thread could restore them."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(change_limit).result()


_process_thread_limit = _ProcessThreadLimit()


@contextmanager
def limit_threads(thread_count: int = 1) -> Iterator[None]:
    """Let `map_threads` use `thread_count` threads. BLAS gets one, since its summation order depends on the count."""
    token = _thread_count.set(thread_count)
    try:
        with _process_thread_limit, _get_controller().limit(limits=1):
            yield
    finally:
        _thread_count.reset(token)


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `function` over `items`, in order, with the thread count that `limit_threads` has set."""
    thread_count = _thread_count.get()
    if thread_count == 1:
        for item in items:
            raise_if_cancelled()
            yield function(item)
        return
    function = propagate_cancellation(function)
    pool = ThreadPoolExecutor(thread_count)
    futures = deque[Future[Result]]()
    try:
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > PREFETCH_ITEMS_PER_THREAD * thread_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_in_threads(function: Callable[[Item], None], items: Iterable[Item]) -> None:
    """Run `map_threads` to completion, for a `function` that writes disjoint rows of an array."""
    deque(map_threads(function, items), maxlen=0)
