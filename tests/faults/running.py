"""A diarkit process that can be monitored, paused at a step, and signalled."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

HOOK = Path(__file__).with_name("hook")
TIMEOUT_SECONDS = 120


class TrialFailure(Exception):
    """A violation of one of diarkit's guarantees."""


def poll_condition(condition: Callable[[], object], timeout: float = TIMEOUT_SECONDS) -> bool:
    """Poll `condition`, and return whether it became true within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


class MonitoredProcess:
    """Runs in `directory/work`, with `directory/tmp` as TMPDIR.

    `pause_at` is one of the hook's counters and a step, as in `steps=7`.
    """

    def __init__(self, directory: Path, arguments: Sequence[str], pause_at: str = "") -> None:
        self.arguments = arguments
        self.control_directory = Path(tempfile.mkdtemp(dir=directory))
        env = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(HOOK), os.environ.get("PYTHONPATH")])),
            "TMPDIR": str(directory / "tmp"),
            "FAULT_CONTROL": str(self.control_directory),
            "FAULT_PARENT": str(os.getpid()),
            "FAULT_HOLD": pause_at,
        }
        with (self.control_directory / "log").open("wb") as log_file:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "diarkit", *arguments],
                cwd=directory / "work",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )

    @property
    def log(self) -> str:
        return (self.control_directory / "log").read_text(errors="replace")

    @property
    def is_alive(self) -> bool:
        return self.popen.poll() is None

    def count_steps(self, counter: str) -> int:
        return (self.control_directory / counter).stat().st_size if (self.control_directory / counter).exists() else 0

    def wait_for_pause(self) -> str:
        """Wait for the pause, and return "<pid> <event> <path>", or an empty string if the command exits first."""
        marker = self.control_directory / "held"
        self._wait_or_fail(lambda: marker.is_symlink() or not self.is_alive)
        return str(marker.readlink()) if marker.is_symlink() else ""

    def resume(self) -> None:
        (self.control_directory / "held").unlink(missing_ok=True)

    def wait_for_exit(self) -> int:
        self._wait_or_fail(lambda: not self.is_alive)
        return self.popen.returncode

    def check_success(self) -> "MonitoredProcess":
        if self.wait_for_exit():
            raise TrialFailure(f"`{' '.join(self.arguments)}` failed: {self.log}")
        return self

    def get_parent_pids(self) -> dict[int, int]:
        """Map the pid of each live process of this command, at any depth, to its parent's pid."""
        parent_pids = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"FAULT_CONTROL={self.control_directory}\0".encode() in (process / "environ").read_bytes():
                    parent_pids[int(process.name)] = int((process / "stat").read_text().rpartition(")")[2].split()[1])
        return parent_pids

    def kill_all(self) -> None:
        self.resume()
        for pid in self.get_parent_pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.popen.wait()

    def _wait_or_fail(self, condition: Callable[[], object]) -> None:
        if not poll_condition(condition):
            raise TrialFailure(f"`{' '.join(self.arguments)}` hangs")
