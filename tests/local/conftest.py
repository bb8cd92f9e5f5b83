import subprocess
import sys

import numpy as np
import pytest
import soundfile
from outside import ROOT, SHARED
from scipy import signal


@pytest.fixture
def run_script():
    def run(name, *arguments, status=0):
        process = subprocess.run(
            [sys.executable, ROOT / "local" / name, *map(str, arguments)], capture_output=True, text=True
        )
        assert process.returncode == status and "Traceback" not in process.stderr, process.stderr
        return process

    return run


@pytest.fixture
def original_renderer():
    """The scripts and sources with which the published benchmark was rendered."""
    directory = SHARED / "meetings"
    if not directory.is_dir():
        pytest.skip("the original renderer is not in ../shared/meetings")
    return directory


@pytest.fixture
def librispeech(tmp_path):
    """Two readers, each with two chapters of coloured noise in bursts."""
    rng = np.random.default_rng(0)
    for reader, pole in ("19", 0.5), ("103", 0.9):
        for chapter, number in (5, 0), (7, 0), (7, 1):
            path = tmp_path / f"LibriSpeech/train-clean-100/{reader}/{chapter}/{reader}-{chapter}-{number:04}.flac"
            path.parent.mkdir(parents=True, exist_ok=True)
            noise = signal.lfilter([0.05], [1, -pole], rng.standard_normal(24000))
            soundfile.write(path, noise * np.repeat([1, 0.001, 1], 8000), 16000)
    (tmp_path / "readers").write_text("# two\n19\n103\n")
    return tmp_path / "LibriSpeech"
