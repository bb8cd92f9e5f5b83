"""`python -m diarkit.parallel.launchers.guard LAUNCHER...` runs a launcher, and stops it when stdin closes.

The stage holds the other end of stdin, so the jobs are cancelled however it ends, even by SIGKILL.
"""

import select
import signal
import subprocess
import sys

from diarkit.parallel.launchers.signals import (
    POLL_INTERVAL_SECONDS,
    InterruptFlag,
    signal_process_group,
    to_shell_status,
    wait_for_exit,
)

CANCEL_TIMEOUT_SECONDS = 30  # for the launcher to cancel its jobs


def supervise_launcher(command: list[str]) -> int:
    interrupt = InterruptFlag()
    try:
        launcher = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 126
    while (
        launcher.poll() is None and not interrupt and not select.select([sys.stdin], [], [], POLL_INTERVAL_SECONDS)[0]
    ):
        pass
    # Kaldi's slurm.pl and queue.pl ignore a signal that arrives before they know the job's id, so it is repeated.
    # Only the launcher is signalled, since it may be running sbatch or scancel.
    for _ in range(2 * CANCEL_TIMEOUT_SECONDS):
        launcher.terminate()
        if wait_for_exit(launcher, 0.5):
            break
    signal_process_group(launcher.pid, signal.SIGTERM)  # run.pl does not terminate its jobs
    if not wait_for_exit(launcher, 5):
        signal_process_group(launcher.pid, signal.SIGKILL)
        print(f"{command[0]} ignored SIGTERM and was killed; check the queue for its jobs", file=sys.stderr)
    return to_shell_status(launcher.wait())


if __name__ == "__main__":
    sys.exit(supervise_launcher(sys.argv[1:]))
