import os
import subprocess

import pytest
from outside import KALDI_EGS
from signals import write_tables


@pytest.fixture(scope="module")
def egs(tmp_path_factory):
    """Enter an egs directory for the module, with links to Kaldi's steps/ and utils/ if Kaldi is installed."""
    root = write_tables(tmp_path_factory.mktemp("egs"), **{"path.sh": ["export PATH=$PWD/utils:$PATH LC_ALL=C"]})
    write_tables(root / "conf", **{"mfcc.conf": ["--dither=0"], "vad.conf": ["--vad-energy-threshold=7"]})
    for name in "steps", "utils":
        (root / name).symlink_to(KALDI_EGS / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        yield root


@pytest.fixture(scope="module")
def run_shell(egs):
    """Return a function that runs a command line as a recipe would, and returns its stdout."""

    def run_line(line):
        command = ["bash", "-eo", "pipefail", "-c", f". ./path.sh; {line}"]
        process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PWD": str(egs)})
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_line
