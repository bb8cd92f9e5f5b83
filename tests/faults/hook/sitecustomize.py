"""Pause a command at a chosen step, so that a fault can be injected there. Python loads this from PYTHONPATH.

A step is any open, rename, link or removal of a file under the working directory, by any of the command's
processes. They share a counter: each step appends one byte to a file.
"""

import os
import sys
import time

EVENTS = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
CONTROL_DIRECTORY = os.environ["FAULT_CONTROL"]
WORKING_DIRECTORY = os.getcwd()  # noqa: PTH109
IS_MAIN_PROCESS = os.getppid() == int(os.environ["FAULT_PARENT"])
COUNTERS = ["steps"] if IS_MAIN_PROCESS else ["steps", "helper-steps"]


def _count_step(event: str, arguments: tuple[object, ...]) -> None:
    if event not in EVENTS or isinstance(arguments[0], int):
        return
    path = str(arguments[0])
    if path.startswith("/") and not path.startswith(WORKING_DIRECTORY):
        return
    for counter in COUNTERS:
        with open(f"{CONTROL_DIRECTORY}/{counter}", "ab", buffering=0) as file:  # noqa: PTH123
            file.write(b".")
            should_pause = f"{counter}={file.tell()}" == os.environ["FAULT_HOLD"]
        if should_pause:
            os.symlink(f"{os.getpid()} {event} {path}", f"{CONTROL_DIRECTORY}/held")  # noqa: PTH211
            while os.path.lexists(f"{CONTROL_DIRECTORY}/held"):
                time.sleep(0.002)


sys.addaudithook(_count_step)
