"""`run` and the Python API, in a Python that lacks the modules and functions that only POSIX has."""

import subprocess
import sys

from signals import synthesize_meeting, write_audio_file

# The standard library and NumPy are loaded first: they choose by the platform's name, which is still that of POSIX.
REMOVE_POSIX_SOURCE = """
import os, shutil, signal, subprocess, sys, numpy
for name in "fcntl grp pty pwd resource syslog termios tty".split():
    sys.modules[name] = None
for name in "chown fchmod getuid killpg pread pwrite setsid O_NOFOLLOW".split():
    delattr(os, name)
for name in "SIGHUP SIGKILL SIGPIPE pthread_sigmask".split():
    delattr(signal, name)
"""


def test_run_writes_rttm_without_posix_modules(tmp_path):
    audio = write_audio_file(tmp_path / "m.flac", synthesize_meeting()[0])
    rttm_path = tmp_path / "m.rttm"
    program = f"""{REMOVE_POSIX_SOURCE}
import diarkit, diarkit.cli
names = [getattr(diarkit, name) for name in diarkit.__all__]
print(diarkit.to_rttm(diarkit.diarize(sys.argv[2], system="icsi"), "m"), end="")
diarkit.cli.main()
"""
    command = [sys.executable, "-c", program, "run", audio, "--system", "icsi", "-o", rttm_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert rttm_path.read_text() == process.stdout != ""
