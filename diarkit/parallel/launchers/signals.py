"""Handling of termination signals, and signalling of child processes."""

import os
import signal
import subprocess
import time
from contextlib import suppress

POLL_INTERVAL_SECONDS = 0.02


class InterruptFlag:
    """Records SIGINT, SIGTERM and SIGHUP. It raises nothing, so a started job is always registered for cleanup."""

    def __init__(self) -> None:
        self.signal_number = 0
        for signal_number in signal.SIGINT, signal.SIGHUP:
            if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
                signal.signal(signal_number, self._record_signal)
        signal.signal(signal.SIGTERM, self._record_signal)

    def __bool__(self) -> bool:
        return bool(self.signal_number)

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_SECONDS)

    def _record_signal(self, signal_number: int, _: object) -> None:
        self.signal_number = signal_number


def signal_process_group(group_id: int, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a group of zombies
        os.killpg(group_id, signal_number)


def wait_for_exit(process: subprocess.Popen, timeout_seconds: float) -> bool:
    """Return whether `process` exits within the timeout."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(timeout_seconds, 0))
    return process.returncode is not None


def to_shell_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode
