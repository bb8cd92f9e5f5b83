"""External programs and data. A test that lacks one is skipped, with the reason."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
KALDI_EGS = Path(os.environ.get("KALDI_ROOT", "/nonexistent")) / "egs/wsj/s5"

needs_kaldi_scripts = pytest.mark.skipif(not KALDI_EGS.is_dir(), reason="KALDI_ROOT names no Kaldi checkout")
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no ../shared beside the checkout")


def needs_executables(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"not on PATH: {', '.join(missing)}")


def _can_mount():
    command = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", ROOT]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


needs_namespaces = pytest.mark.skipif(not _can_mount(), reason="no user namespace here to mount a small disk in")
