"""Invariants of the files that a fault leaves. `valid_outputs` are the complete results that are acceptable."""

from collections.abc import Sequence

from faults.commands import CommandUnderTest, Files
from faults.place import Workspace
from faults.running import TrialFailure


def check_complete_output(output: Files, valid_outputs: Sequence[Files], context: str) -> None:
    if output not in valid_outputs:
        differing = sorted({name for name, _ in output.items() ^ valid_outputs[0].items()})
        raise TrialFailure(f"{context}, these differ from a clean run: {', '.join(differing)}")


def check_partial_output(
    workspace: Workspace, command: CommandUnderTest, valid_outputs: Sequence[Files], log: str
) -> None:
    """Check the output after a non-zero exit status: nothing incomplete may pass as complete."""
    output = command.read_output(workspace.work_directory)
    if not command.directories:
        for name, content in output.items():
            if not any(_is_valid_file(name, content, valid_output.get(name), log) for valid_output in valid_outputs):
                raise TrialFailure(f"{name} is half-written, or wrong")
        return
    accepted = [name for name in command.directories if _is_accepted(workspace, name, output, valid_outputs)]
    if not any(
        all(_filter_directory(name, output) == _filter_directory(name, valid_output) for name in accepted)
        for valid_output in valid_outputs
    ):
        raise TrialFailure(f"{' and '.join(accepted)} was accepted as complete")


def _is_accepted(workspace: Workspace, directory: str, output: Files, valid_outputs: Sequence[Files]) -> bool:
    """Return whether `validate`, the next stage or `score` accepts `directory` without naming what it lacks."""
    statuses = output.get(f"{directory}/meeting2status", b"").decode().splitlines()
    failed = [key for key, status, *_ in map(str.split, statuses) if status == "failed"]
    validate = workspace.start(["validate", directory])
    if not validate.wait_for_exit():
        if not failed or not all(f"{key} failed" in validate.log for key in failed):
            return True
        if any(
            _filter_directory(directory, output) == _filter_directory(directory, valid_output)
            for valid_output in valid_outputs
        ):
            return True
        for name in f"{directory}/segments", f"{directory}/rttm":
            if not any(
                _drop_failed_meetings(output, name, failed) == _drop_failed_meetings(valid_output, name, failed)
                for valid_output in valid_outputs
            ):
                raise TrialFailure(f"{name} is wrong for the meetings that did not fail")
    reader_commands = [["sad", directory, "next"], ["score", "data", directory]]
    return any(not workspace.start(arguments).wait_for_exit() for arguments in reader_commands)


def _is_valid_file(name: str, content: bytes, expected: bytes | None, log: str) -> bool:
    """Check one file. An RTTM may lack the meetings that `log` names as failed, and a report their audio."""
    failed = [line.split()[line.startswith("error:")] for line in log.splitlines() if " failed: " in line]
    if expected is not None and name.endswith(".rttm"):
        return content == expected or content.splitlines() == _drop_failed_meetings({name: expected}, name, failed)
    is_partial_report = bool(failed) and name.endswith(".html") and content.rstrip().endswith(b"</html>")
    return content == expected or is_partial_report


def _filter_directory(directory: str, files: Files) -> Files:
    return {name: content for name, content in files.items() if name.startswith(f"{directory}/")}


def _drop_failed_meetings(files: Files, name: str, failed: Sequence[str]) -> list[bytes]:
    """Return the lines of the RTTM or `segments` file `name` that do not belong to the `failed` meetings."""
    return [line for line in files.get(name, b"").splitlines() if line.split()[1].decode() not in failed]
