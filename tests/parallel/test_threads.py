import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from outside import SHARED, needs_shared

import diarkit
from diarkit.parallel.threads import PREFETCH_ITEMS_PER_THREAD, limit_threads, map_threads


def test_map_threads_preserves_order_with_two_threads():
    barrier = threading.Barrier(2, timeout=30)
    with limit_threads(2):
        assert list(map_threads(lambda n: (barrier.wait(), n * n)[1], range(20))) == [n * n for n in range(20)]


def test_map_threads_is_serial_with_one_thread_or_when_nested():
    def runs_in_calling_thread(_=None):
        return set(map_threads(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}

    assert runs_in_calling_thread()
    with limit_threads(2):
        assert all(map_threads(runs_in_calling_thread, range(4)))
    assert runs_in_calling_thread()


def test_map_threads_cancels_remaining_items_on_error():
    started_items = []
    initial_thread_count = threading.active_count()
    with limit_threads(2), pytest.raises(ZeroDivisionError):
        list(map_threads(lambda n: started_items.append(n) or 1 / n, range(1000)))
    assert len(started_items) <= 2 * PREFETCH_ITEMS_PER_THREAD + 1 and threading.active_count() == initial_thread_count


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set from a thread that ends, since threadpoolctl 3.8 lets only the thread that set OpenBLAS's limit change it."""

    def call_in_new_thread(function):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()

    diarkit.diarize([0.0], sample_rate=16000)  # loads the libraries
    limit = call_in_new_thread(lambda: threadpoolctl.threadpool_limits(2, "blas"))
    yield
    call_in_new_thread(limit.restore_original_limits)


def test_blas_limit_is_restored_when_the_last_caller_exits(two_blas_threads):
    first = limit_threads()
    second = limit_threads()
    with ThreadPoolExecutor(1) as other_thread:
        with first:
            other_thread.submit(second.__enter__).result()
        counts_while_limited = other_thread.submit(get_blas_thread_counts).result()
        other_thread.submit(second.__exit__, None, None, None).result()
        assert (counts_while_limited, get_blas_thread_counts()) == ({1}, {2})


@needs_shared
def test_concurrent_diarize_calls_match_serial_calls(two_blas_threads):
    clips = [SHARED / f"meetings/real/{name}.flac" for name in ("trn01", "trn02", "trn07")]
    expected = list(map(diarkit.diarize, clips))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(diarkit.diarize, clips * 4)) == expected * 4
        assert get_blas_thread_counts() == {2}


def test_limit_threads_preserves_the_mmap_threshold():
    """glibc unmaps a freed block above its threshold, and keeps one below."""
    program = """
from diarkit.parallel.threads import limit_threads
def get_virtual_pages():
    return int(open("/proc/self/statm").read().split()[0])
with limit_threads():
    block = bytes(16 << 20)
    allocated_pages = get_virtual_pages()
    del block
    assert allocated_pages - get_virtual_pages() > 100
"""
    subprocess.run([sys.executable, "-c", program], check=True)
