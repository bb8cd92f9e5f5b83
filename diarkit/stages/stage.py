"""Run a stage: plan its tasks, run those without a cached result, and publish the merged results."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from diarkit.config import Options
from diarkit.config.unused_options import reject_unused_options
from diarkit.datadir.output_directory import lock_output_directory
from diarkit.datadir.reader import DataDir
from diarkit.datadir.tables import TableLines, build_label_tables, build_side_tables
from diarkit.errors import FailedMeetings
from diarkit.formats.datadir import STATUS_FAILED
from diarkit.formats.origin import compute_digest
from diarkit.parallel.runner import JobConfig
from diarkit.stages.batch import TaskBatch
from diarkit.stages.merge import Merger
from diarkit.stages.plan import Planner
from diarkit.stages.store import TaskStore
from diarkit.stages.task import Stage, StageTask

log = logging.getLogger(__name__)


def run_stage(
    stage_name: str,
    data: DataDir,
    output_directory: Path,
    options: Options,
    jobs: JobConfig,
    allow_partial: bool = False,
    explicit_options: Options | None = None,
) -> None:
    """Run the stage `stage_name` on `data`. If any meeting fails, publish the others and then raise `FailedMeetings`.

    `allow_partial` skips the meetings that failed in an earlier stage, instead of raising.
    `explicit_options` are those of `options` that came from no conf file, and so must have an effect.
    """
    if data.failed and not allow_partial:
        raise FailedMeetings(data.failed, f"Run the stage that made {data.path} again, or go on with --allow-partial.")
    for key, reason in data.failed.items():
        log.warning("%s: left out, since it failed earlier: %s", key, reason)
    meetings = list(data.meetings.values())
    planner = Planner(stage_name, data, options)
    tasks = [planner.plan_task(meeting) for meeting in meetings if meeting.status != STATUS_FAILED]
    runs_detector = not tasks or any(task.speech_source == "detected" or task.tracks for task in tasks)
    for sad, signal in dict.fromkeys((task.options.get("sad"), task.options["signal"]) for task in tasks):
        reject_unused_options(
            explicit_options or {}, {**options, "sad": sad or options.get("sad"), "signal": signal}, runs_detector
        )
    data.check_unchanged()
    copied_tables = build_label_tables(meetings, "rttm") | build_side_tables(meetings)

    def merge(store: TaskStore, draft: Path) -> None:
        Merger(planner.stage, store, draft, planner.stat_file).write(meetings)

    run_tasks(planner.stage, tasks, output_directory, jobs, [data.path], copied_tables, merge)


def run_tasks(
    stage: Stage,
    tasks: list[StageTask],
    output_directory: Path,
    jobs: JobConfig,
    inputs: Sequence[Path],
    copied_tables: TableLines,
    merge: Callable[[TaskStore, Path], None],
) -> None:
    """Run the tasks that have no result yet, and publish what `merge` writes into a draft directory.

    Args:
        inputs: the directories that were read.
        copied_tables: everything that the output depends on, besides the results.
    """
    with lock_output_directory(
        output_directory, stage.name, inputs, (entry for task in tasks for entry in task.list_inputs())
    ) as output:
        batch = TaskBatch(tasks, output.path)
        is_outdated = bool(batch.pending) or not output.is_up_to_date(_compute_output_digest(batch, copied_tables))
        if is_outdated:
            output.invalidate_outputs()
        batch.run(jobs)
        if is_outdated:
            with output.publish_draft(_compute_output_digest(batch, copied_tables)) as draft:
                merge(batch, draft)
            batch.prune_cache(include_other_meetings=True)
        if not stage.keeps_results:
            batch.delete_cache()
    if batch.failures:
        summary = f"{len(batch.results)} of {len(tasks)} meetings are in {output_directory}"
        raise FailedMeetings(batch.failures, f"{summary}; the same command tries the rest again.")


def _compute_output_digest(batch: TaskBatch, copied_tables: TableLines) -> str:
    """Return a digest of the results that exist now: a job presumed lost may add one after publication."""
    return compute_digest(
        [
            str(batch.output_directory),
            [task.name for task in batch.tasks if task.meeting in batch.results],
            copied_tables,
        ]
    )
