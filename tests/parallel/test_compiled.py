import os
import subprocess
import sys

import numba
import pytest

SOURCE = """
from diarkit.parallel.compiled import compiled

@compiled()
def scale(x):
    return x * FACTOR
"""


@pytest.fixture
def call_compiled(tmp_path, monkeypatch):
    """Provide a call of `scale` as in a new process, which returns the result and whether the cache missed."""
    (tmp_path / "loop.py").write_text(SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))

    def call(x, factor=2):
        scope = {"__name__": "numbers", "FACTOR": factor}
        exec(compile((tmp_path / "loop.py").read_text(), tmp_path / "loop.py", "exec"), scope)
        return scope["scale"](x), any(
            dispatcher.stats.cache_misses for dispatcher in scope["scale"].dispatchers.values()
        )

    return call


def test_signature_is_compiled_once(call_compiled):
    assert [call_compiled(3), call_compiled(1.5), call_compiled(3), call_compiled(1.5)] == [
        (6, True),
        (3.0, True),
        (6, False),
        (3.0, False),
    ]


def test_stale_or_corrupt_cache_is_recompiled(call_compiled, tmp_path):
    call_compiled(3)
    assert call_compiled(3, factor=5) == (15, True)  # a constant that another file may have set
    (tmp_path / "loop.py").write_text(SOURCE.replace("*", "+"))
    assert call_compiled(3, factor=5) == (8, True)
    for pattern, size in ("*.nbc", 200), ("*.nbi", 0):
        for path in tmp_path.rglob(pattern):
            os.truncate(path, size)
        assert [call_compiled(3, factor=5), call_compiled(3, factor=5)] == [(8, True), (8, False)]


@pytest.mark.parametrize(
    ("blocked_paths", "is_cached"), [(["cache", "__pycache__"], True), (["cache", "__pycache__", "home"], False)]
)
def test_function_runs_with_unwritable_cache_directories(call_compiled, tmp_path, blocked_paths, is_cached):
    for name in blocked_paths:
        (tmp_path / name).touch()  # a file in place of the directory, since root ignores permissions
    assert [call_compiled(3), call_compiled(3)] == [(6, True), (6, not is_cached)]


def test_concurrent_processes_compile_each_signature_once(tmp_path):
    (tmp_path / "loop.py").write_text(SOURCE + "FACTOR = 2")
    program = """
from loop import scale
print(scale({}), *(len(dispatcher.stats.cache_misses) for dispatcher in scale.dispatchers.values()))
"""
    processes = [
        subprocess.Popen([sys.executable, "-c", program.format(x)], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for x in (3, 1.5, 3)
    ]
    assert sorted(process.communicate()[0] for process in processes) == ["3.0 1\n", "6 0\n", "6 1\n"]
