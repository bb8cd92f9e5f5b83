"""One trial: run a command, inject a fault at a random step, check the output, and rerun."""

import os
import random
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from faults.commands import COMMANDS, DEFAULT_MODE, SETTINGS_OPTIONS
from faults.judge import check_complete_output, check_partial_output
from faults.place import CleanRuns, Workspace, create_workspace
from faults.running import MonitoredProcess, TrialFailure, poll_condition

PAGE_BYTES = 4096
TMPFS_DIRECTORIES = {"full-out": "work", "full-tmp": "tmp"}


class Trial:
    """After `run`, `was_injected` is false if the command exited before the fault or needed no more disk space."""

    def __init__(self, seed: str, fault: str, command_names: Sequence[str], clean_runs: CleanRuns) -> None:
        self.fault = fault
        self.clean_runs = clean_runs
        self.random = random.Random(seed)
        needs_audio = fault in ("kill-worker", "full-tmp")
        eligible = [name for name in command_names if COMMANDS[name].decodes_audio or not needs_audio] or ["beamform"]
        (self.command_name,) = self.random.choices(eligible, [COMMANDS[name].weight for name in eligible])
        self.command = COMMANDS[self.command_name]
        self.mode = self.random.choice(self.command.modes[1:] if fault == "kill-worker" else self.command.modes)
        self.input_change = self.random.choice(self.command.input_changes)
        self.has_stale_output = fault != "change" and self.random.random() < 0.3  # a result of older input
        self.description = [self.command_name, self.mode]
        if self.has_stale_output:
            self.description.append(f"over a result from before the {self.input_change} changed")
        self.was_injected = False
        self.failure_message = ""

    def __str__(self) -> str:
        if self.failure_message:
            outcome = f"FAILED: {self.failure_message}"
        else:
            outcome = "passed" if self.was_injected else "not injected"
        return f"{self.fault}: {', '.join(filter(None, self.description))}: {outcome}"

    def run(self) -> "Trial":
        tmpfs_name = TMPFS_DIRECTORIES.get(self.fault, "")
        with create_workspace(self.clean_runs.template_directory, tmpfs_name) as self.workspace:
            try:
                self._run(self.workspace)
            except TrialFailure as failure:
                self.failure_message = str(failure)
        return self

    def _run(self, workspace: Workspace) -> None:
        command = self.command
        arguments = self.command.build_arguments(self.mode)
        is_input_changed = self.fault == "change"
        final_change = self.input_change if is_input_changed or self.has_stale_output else ""
        expected = self.clean_runs.get_run(command, final_change).files
        if self.has_stale_output:
            workspace.start(command.build_arguments(DEFAULT_MODE)).check_success()
            workspace.apply_change(self.input_change)
        previous_output = command.read_output(workspace.work_directory)

        counter = "helper-steps" if self.fault == "kill-worker" else "steps"
        # Favour early steps: most of a stage's steps publish its output, and TMPDIR is used early or not at all.
        exponent = 6 if self.fault == "full-tmp" else 2 if command.decodes_audio else 1
        share = self.random.random() ** exponent
        step_count = self.clean_runs.get_run(command, mode=self.mode).step_counts[counter]
        process = workspace.start(arguments, f"{counter}={1 + int(share * step_count)}")
        pause = process.wait_for_pause()
        if pause:
            pid, step = pause.split(maxsplit=1)
            self.description.append(f"at {step.replace(f'{workspace.work_directory}/', '')}")
            self.was_injected = FAULTS[self.fault](self, process, int(pid))
        elif is_input_changed:
            workspace.apply_change(self.input_change)

        valid_outputs = [expected, self.clean_runs.get_run(command).files] if is_input_changed else [expected]
        if process.wait_for_exit():
            check_partial_output(workspace, command, [*valid_outputs, previous_output], process.log)
        else:
            check_complete_output(command.read_output(workspace.work_directory), valid_outputs, "after exit status 0")
            if (
                is_input_changed
                and self.command_name in ("beamform", "sad", "features")
                and self.input_change in ("audio", "model")
            ):
                self._check_next_stage()
        if "Traceback" in process.log and self.fault not in ("kill-main", "kill-group"):
            raise TrialFailure(f"a traceback: {process.log[-600:]}")
        workspace.start(arguments).check_success()
        check_complete_output(command.read_output(workspace.work_directory), [expected], "after the rerun")
        if not poll_condition(lambda: not process.get_parent_pids(), 10):
            raise TrialFailure("child processes outlived the command")

    def _check_next_stage(self) -> None:
        """Check that the next stage does not reuse results of the old input."""
        self.workspace.start(f"diarize out/dir next {SETTINGS_OPTIONS}".split()).check_success()
        expected = self.clean_runs.get_run(COMMANDS["diarize"], self.input_change).files["out/dir/rttm"]
        if (self.workspace.work_directory / "next/rttm").read_bytes() != expected:
            raise TrialFailure("the next stage reused a result of the old input")

    def _send_signal(self, process: MonitoredProcess, send: Callable[[int, int], None], pid: int) -> bool:
        """Send a random signal, either at the paused step or shortly after resuming."""
        signal_number = self.random.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        self.description.append(signal_number.name)
        if self.random.random() < 0.5:
            process.resume()
            time.sleep(self.random.uniform(0, 0.1 if self.command.decodes_audio else 0.002))
        with suppress(ProcessLookupError):
            if process.is_alive:
                send(pid, signal_number)
        process.resume()
        return bool(process.wait_for_exit())

    def kill_main(self, process: MonitoredProcess, _: int) -> bool:
        return self._send_signal(process, os.kill, process.popen.pid)

    def kill_group(self, process: MonitoredProcess, _: int) -> bool:
        return self._send_signal(process, os.killpg, process.popen.pid)

    def kill_worker(self, process: MonitoredProcess, pid: int) -> bool:
        """Signal the worker, or any process between it and the command: a job, the launcher, or its watchdog."""
        chain = [pid]
        parents = process.get_parent_pids()
        while (parent := parents.get(chain[-1])) and parent != process.popen.pid:
            chain.append(parent)
        return self._send_signal(process, os.kill, self.random.choice(chain))

    def fill_disk(self, process: MonitoredProcess, _: int) -> bool:
        """Fill the disk, except for a few pages, until the command exits."""
        disk = self.workspace.directory / TMPFS_DIRECTORIES[self.fault]
        free_pages = int((200 if self.command.decodes_audio else 8) ** self.random.random() ** 2)
        free_pages -= self.fault == "full-out"  # tempfile would skip a TMPDIR with no free space
        self.description.append(f"{free_pages * PAGE_BYTES} bytes left")
        _allocate_filler(disk / "filler", free_pages * PAGE_BYTES)
        process.resume()
        status = process.wait_for_exit()
        (disk / "filler").unlink()
        return bool(status)

    def start_twice(self, process: MonitoredProcess, _: int) -> bool:
        """Start the command again, and let it run partly or completely before the first process resumes."""
        pause_step = self.random.randint(1, 2 * process.count_steps("steps") + 20)
        second = self.workspace.start(process.arguments, f"steps={pause_step}")
        second.wait_for_pause()
        second.resume()
        process.resume()
        if all([process.wait_for_exit(), second.wait_for_exit()]) or "Traceback" in second.log:
            raise TrialFailure(f"both concurrent runs failed, or the second crashed: {process.log} {second.log}")
        expected = self.clean_runs.get_run(self.command, self.input_change if self.has_stale_output else "").files
        check_complete_output(
            self.command.read_output(self.workspace.work_directory), [expected], "after both concurrent runs"
        )
        return True

    def change_input(self, process: MonitoredProcess, _: int) -> bool:
        in_place = self.random.random() < 0.5
        self.description.append(f"{self.input_change} {'overwritten' if in_place else 'replaced'}")
        self.workspace.apply_change(self.input_change, in_place)
        process.resume()
        return True


def _allocate_filler(path: Path, free_bytes: int) -> None:
    with path.open("wb") as file, suppress(OSError):  # another process may be writing too
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(path.parent).free - free_bytes)


FAULTS: dict[str, Callable[[Trial, MonitoredProcess, int], bool]] = {
    "kill-main": Trial.kill_main,
    "kill-group": Trial.kill_group,
    "kill-worker": Trial.kill_worker,
    "full-out": Trial.fill_disk,
    "full-tmp": Trial.fill_disk,
    "twice": Trial.start_twice,
    "change": Trial.change_input,
}
