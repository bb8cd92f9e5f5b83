"""The process pool: loky's executors, as joblib ships them. Each has one worker, so a crash fails only one call.

The standard library's executor cannot set a worker's environment or pickle closures, and reimports the caller's main
script. `joblib.Parallel` aborts every call when one worker dies.
"""

import atexit
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, TypeVar

from diarkit.errors import DiarkitError
from diarkit.parallel.cpus import count_usable_cpus, make_thread_limit_env, tune_memory_management
from diarkit.parallel.launchers.signals import signal_process_group

Key = TypeVar("Key")
Item = TypeVar("Item")
Value = TypeVar("Value")

WORKER_KILLED = object()  # the sentinel result of a call whose process died
IS_POSIX = os.name == "posix"  # process groups and signal masks are available


def run_calls(calls: Mapping[Key, Callable[[], Any]], process_count: int) -> Generator[tuple[Key, Any], None, None]:
    """Start the calls in order, and yield each key and result on completion. No worker outlives the generator."""
    pending_keys = deque(calls)
    idle_workers = [_Worker() for _ in range(min(process_count, len(calls)))]
    running: dict[Future, tuple[_Worker, Key]] = {}
    with ExitStack() as stack:
        for worker in idle_workers:
            stack.callback(worker.stop)
        while pending_keys or running:
            while pending_keys and idle_workers:
                worker = idle_workers.pop()
                key = pending_keys.popleft()
                running[worker.submit(calls[key])] = worker, key
            while idle_workers:  # frees their memory for the running workers
                idle_workers.pop().stop()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, key = running.pop(future)
                idle_workers.append(worker)
                yield key, worker.get_result(future)


def parallel_map(function: Callable[[Item], Value], items: Iterable[Item], nj: int) -> Iterator[Value]:
    """Map `function` over `items` in up to `nj` processes, in order. One failure aborts all calls."""
    calls = {index: partial(function, item) for index, item in enumerate(items)}
    process_count = min(nj, len(calls), count_usable_cpus())
    if process_count <= 1:
        yield from (call() for call in calls.values())
        return
    results: dict[int, Value] = {}
    with closing(run_calls(calls, process_count)) as completed_calls:
        for index in calls:
            while index not in results:
                key, results[key] = next(completed_calls)
                if results[key] is WORKER_KILLED:
                    raise DiarkitError("a worker was killed, possibly out of memory; run again, or with a lower --nj")
            yield results.pop(index)


class _Worker:
    """A process that leads a process group, so that its subprocesses terminate with it."""

    _executor: Any = None
    _pid: Future | None = None
    _is_busy = False

    def submit(self, call: Callable[[], object]) -> Future:
        from joblib.externals.loky import ProcessPoolExecutor  # imports NumPy, which some commands do not need

        self._is_busy = True
        try:
            with ExitStack() as stack:
                if self._executor is None:
                    self._executor = ProcessPoolExecutor(
                        1, initializer=_initialize_worker, initargs=(os.getpid(),), env=make_thread_limit_env(1)
                    )
                    if IS_POSIX:  # the new process inherits the mask; see `_initialize_worker`
                        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
                    self._pid = self._executor.submit(os.getpid)
                return self._executor.submit(call)
        except BrokenExecutor:  # the process died between two calls, so `call` has not failed
            self.stop()
            return self.submit(call)

    def get_result(self, future: Future) -> object:
        try:
            result = future.result()
        except BrokenExecutor:
            self.stop()
            return WORKER_KILLED
        self._is_busy = False
        return result

    def stop(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=self._is_busy)
            if IS_POSIX and self._is_busy and self._pid and self._pid.done() and not self._pid.exception():
                signal_process_group(self._pid.result(), signal.SIGKILL)
        self._executor = None
        self._pid = None


def _initialize_worker(parent_pid: int) -> None:
    """Leave the handling of Ctrl-C to the parent, and terminate when the parent does."""
    tune_memory_management()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # discards a SIGINT that arrived while Python was starting
    atexit.register(os._exit, 0)  # numba's teardown is slow, and the parent would wait for it
    if IS_POSIX:
        os.setsid()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)
