"""`diarkit separate`: pair the audio with its turns, and run the stage."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from diarkit.core.arguments import check_argument_types
from diarkit.errors import InputError, format_name_list
from diarkit.parallel.runner import JobConfig
from diarkit.stages.label_sets import LabelSource, read_hypothesis
from diarkit.stages.meeting_selection import MeetingSource, open_meetings
from diarkit.stages.recordings import select_layout
from diarkit.stages.separate import SeparateStage
from diarkit.stages.stage import run_tasks

log = logging.getLogger(__name__)


@check_argument_types
def separate(
    data: MeetingSource,
    hypothesis: LabelSource,
    out: str | PathLike[str],
    *,
    mics: bool = False,
    tracks: bool = False,
    meetings: Sequence[str] = (),
    nj: int = 1,
    cmd: str = "",
    allow_partial: bool = False,
) -> Path:
    """Write each speaker's own signal as `out/wav/<meeting>-<speaker>.wav`, and a data directory of the turns.

    `data`, `mics` and `tracks` are as for `write_report`, and `hypothesis` is as for `score`.
    `meetings` selects meetings by id. With `allow_partial`, those that failed to be diarized are left out.
    """
    jobs = JobConfig(nj, cmd)
    hyp = read_hypothesis(hypothesis, allow_partial, "separate", meetings)
    _, data_dir, _, selected = open_meetings(data, hyp, meetings, select_layout(mics, tracks))
    turns = {key: hyp.annotations[key].turns for key in selected if key in hyp.annotations}
    if not any(turns.values()):
        raise InputError(
            f"the hypothesis has no turn in {format_name_list(list(selected))}, so there is nobody to separate"
        )
    missing_ids = [key for key in selected if not turns.get(key)]
    if missing_ids:
        log.warning("no turns in the hypothesis, so left out: %s", format_name_list(missing_ids))
    # The turns use the time base of the hypothesis's meeting, so only the microphones come from `data`.
    aligned_meetings = [
        replace(hyp.meetings.get(key, meeting), mics=meeting.mics)
        for key, meeting in selected.items()
        if turns.get(key)
    ]
    stage = SeparateStage(aligned_meetings, turns)
    inputs = [source.path for source in (data_dir, hyp.data) if source]
    run_tasks(stage, stage.tasks, Path(out), jobs, inputs, {}, stage.write_output)
    return Path(out)
