import shutil
import subprocess

import pytest
from outside import ROOT


@pytest.fixture
def run_benchmark():
    if not shutil.which("time"):
        pytest.skip("needs GNU time")

    def run(*arguments, status=0):
        process = subprocess.run([ROOT / "benchmarks/run.py", *map(str, arguments)], capture_output=True, text=True)
        assert process.returncode == status and "Traceback" not in process.stderr, process.stderr
        return process

    return run
