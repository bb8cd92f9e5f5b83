"""One trial of each kind of fault. `tests/check_faults.py` runs two hundred."""

import subprocess
import sys

import pytest
from outside import ROOT, needs_namespaces


@pytest.mark.parametrize(
    "faults, commands, seed",
    [
        ("kill-main kill-group twice change kill-worker", "fix", 25),
        pytest.param("full-out full-tmp", "subset", 3, marks=needs_namespaces),
    ],
)
def test_injected_faults_leave_no_wrong_result(faults, commands, seed):
    """Faults that need a worker or audio are injected into `beamform`. The seed selects fast trials."""
    pytest.importorskip("espeakng_loader")
    trial_count = len(faults.split())
    options = [f"--seed={seed}", f"--trials={trial_count}", f"--faults={faults}", f"--commands={commands}"]
    process = subprocess.run([sys.executable, ROOT / "tests/check_faults.py", *options], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    (total,) = [line.split() for line in process.stdout.splitlines() if line.startswith("all")]
    assert total[2:] == [str(trial_count), "0"]
