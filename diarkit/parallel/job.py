"""One job of an array: `python -m diarkit.parallel.job TASKS NUMBER` runs the tasks in the file TASKS/NUMBER."""

import os
import pickle
import sys
import threading
import time
from pathlib import Path

from diarkit.parallel.cpus import count_usable_cpus, make_thread_limit_env
from diarkit.parallel.nfs import refresh_nfs_cache
from diarkit.parallel.task import run_in_pool

STAGE_STOPPED_MESSAGE = "the stage that started this job has stopped"


def run_job(task_file: Path) -> int:
    """Run the incomplete tasks in `task_file`, and return the job's exit status."""
    env, working_directory, thread_count, pickled_tasks = pickle.loads(task_file.read_bytes())
    os.environ.update(env | make_thread_limit_env(1))
    tasks = pickle.loads(pickled_tasks)  # after the update: it may import NumPy, which reads the environment once
    os.chdir(working_directory)  # the base of the tasks' relative paths
    threading.Thread(target=_exit_when_removed, args=(task_file,), daemon=True).start()
    for directory in task_file.parents[2], task_file.parents[1], tasks[0].result_directory.parent:
        refresh_nfs_cache(directory)
    tasks = [task for task in tasks if not task.is_complete]  # a requeued job keeps its earlier results
    for task in run_in_pool(tasks, 1, min(thread_count, count_usable_cpus())):
        print(f"{task.label}: done" if task.is_complete else f"{task.label}: failed; see {task.log_path}", flush=True)
    return 0 if all(task.is_complete for task in tasks) else 1


def _task_file_exists(task_file: Path) -> bool:
    """Test for the file on NFS, where a removed file may be stale, and a new one invisible until a cache refresh."""
    if not os.access(task_file, os.F_OK):
        refresh_nfs_cache(task_file.parents[1])
    return os.access(task_file, os.F_OK)


def _exit_when_removed(task_file: Path) -> None:
    """Exit once an interrupted stage has removed `task_file`, since not every launcher cancels its jobs."""
    while _task_file_exists(task_file):
        time.sleep(1)
    try:
        print(STAGE_STOPPED_MESSAGE, file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def main(task_directory: str, job_number: str) -> None:
    task_file = Path(task_directory).resolve() / job_number
    if not _task_file_exists(task_file):
        sys.exit(f"there is no {task_file}: {STAGE_STOPPED_MESSAGE}, or this machine does not share its file system")
    try:
        sys.exit(run_job(task_file))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
