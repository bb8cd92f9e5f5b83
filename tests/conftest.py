import os
import subprocess
import sys
from pathlib import Path

# Idle BLAS threads spin, and would slow the other workers. It must be set before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from signals import synthesize_meeting, write_audio_file, write_tables

from diarkit.formats.rttm import format_rttm_lines

# Scripts start with `env python3`, and must find the environment that runs the tests.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


SLOW_PATHS = [
    Path(__file__).parent / name
    for name in (
        "benchmarks", "faults", "kaldi", "local", "recipes", "training", "parallel/test_clusters.py",
        "report/test_browser.py", "report/test_edit_safety.py", "report/test_editing.py",
    )
]  # fmt: skip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(item.path.is_relative_to(path) for path in SLOW_PATHS):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist's workers send only UTF-8, and a log may name a file that is not."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(scope="session")
def cli():
    """Run `diarkit ...` as a user does, and check its exit status."""

    def run_cli(*arguments, status=0, **keywords):
        command = [sys.executable, "-m", "diarkit", *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, **keywords)
        assert process.returncode == status, process.stderr
        assert "Traceback" not in process.stderr
        return process

    return run_cli


@pytest.fixture
def data(tmp_path):
    """Two meetings with references: `m1` is three files, one a microphone; `m10` is one mono file."""
    array, turns = synthesize_meeting(3)
    mics = [write_audio_file(tmp_path / "audio" / f"m1_{index}.wav", channel) for index, channel in enumerate(array)]
    mono = write_audio_file(tmp_path / "audio" / "m10.wav", synthesize_meeting(seed=1)[0])
    return write_tables(
        tmp_path / "data",
        wav=[f"{path.stem} {path}" for path in [mono, *mics]],
        reco2meeting=["m10 m10", *(f"{path.stem} m1" for path in mics)],
        rttm=format_rttm_lines("m1", turns) + format_rttm_lines("m10", turns),
        meeting2subdomain=["m1 conference", "m10 lecture"],
    )


@pytest.fixture
def mono(tmp_path):
    """One mono meeting, `m`, with its reference."""
    samples, turns = synthesize_meeting()
    path = write_audio_file(tmp_path / "audio" / "m.wav", samples)
    return write_tables(tmp_path / "mono", wav=[f"m {path}"], rttm=format_rttm_lines("m", turns))
