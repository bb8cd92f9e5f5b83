import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("line", "expected"), [("bea", "beamform"), ("run --system ne", "neural"), ("recipe vox", "voxconverse")]
)
def test_tab_completion_does_not_import_numpy(line, expected):
    completion_env = {
        "_DIARKIT_COMPLETE": "complete_bash",
        "COMP_WORDS": f"diarkit {line}",
        "COMP_CWORD": str(len(line.split())),
    }
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "import sys, diarkit.cli as c; sys.argv = ['diarkit']; c.main()",
    ]
    process = subprocess.run(command, env=os.environ | completion_env, capture_output=True, text=True)
    assert process.stdout.split() == [expected] and "typer" in process.stderr and "numpy" not in process.stderr
