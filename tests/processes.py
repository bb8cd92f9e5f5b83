"""Start a command as a terminal does, and find the processes that outlive it."""

import signal
import subprocess
import time

TIMEOUT_SECONDS = 60


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_process(*command, **popen_options):
    """Start a new process group with default SIGINT and SIGHUP handlers, even if the tests ignore those signals."""

    def reset_signal_handlers():
        for signal_number in signal.SIGINT, signal.SIGHUP:
            signal.signal(signal_number, signal.SIG_DFL)

    return subprocess.Popen(
        list(map(str, command)),
        start_new_session=True,
        preexec_fn=reset_signal_handlers,
        stderr=subprocess.PIPE,
        text=True,
        **popen_options,
    )


def find_processes(text):
    """Return the command lines of the live processes with `text` in their arguments or environment."""
    lines = subprocess.run(["ps", "axeww", "-o", "args="], capture_output=True, errors="replace").stdout.splitlines()
    return [line[:100] for line in lines if str(text) in line]
