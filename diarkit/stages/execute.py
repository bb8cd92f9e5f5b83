"""Execute one stage on one meeting."""

import logging
from functools import partial
from pathlib import Path

from diarkit.audio.source import open_entry, open_microphones
from diarkit.config import Settings
from diarkit.config.plugins import extend_import_path
from diarkit.datadir.ids import get_track_names
from diarkit.formats.ark import read_matrix
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.stages.external import load_features, load_vad_mask, load_xvectors
from diarkit.stages.registry import STAGES
from diarkit.stages.task import StageTask, TaskResult
from diarkit.timeline import Turn, mask_to_regions

log = logging.getLogger(__name__)


def execute_task(task: StageTask, directory: Path, threads: int = 1) -> TaskResult:
    """Execute `task` on at most `threads` cores, writing its files into `directory`."""
    log.info("cores: %d", threads)
    if task.code:
        extend_import_path(Path(path).parent for path in task.code.values())
    with limit_threads(threads):
        front_end = _create_front_end(task)
        result = TaskResult()
        STAGES[task.stage].execute(task, front_end, directory, result)
    return result


def _create_front_end(task: StageTask) -> FrontEnd:
    given = MeetingInput(
        partial(open_microphones, task.mics),
        task.uem,
        get_track_names(task.meeting, task.mics) if task.tracks else (),
        task.first_clock,
        reference=None if task.oracle is None else [Turn(*turn) for turn in task.oracle],
        speech=task.speech,
        is_speech_given=task.speech_source != "detected",
        streams={name: read_matrix(entry) for name, entry in task.streams.items()},
    )
    front_end = FrontEnd(given, Settings.from_options(task.options))
    # Several files are decoded only if the stored signal does not serve, and then only once.
    if not task.wav or len(task.mics) == 1:
        front_end = front_end.replace_input(aligned_mics=front_end.mics)
    # A single channel is read from its source, since the WAV written for Kaldi is quantized to 16 bits.
    if task.wav and (len(task.mics) > 1 or front_end.mics.channels > 1):
        front_end = front_end.replace_input(signal=open_entry(task.meeting, task.wav))
    if task.vad is not None:
        speech = mask_to_regions(load_vad_mask(task.vad, task.frame_shift, front_end.frames))
        front_end = front_end.replace_input(speech=speech)
    if task.feats is not None:
        features, has_features = load_features(task.feats, task.frame_shift, front_end.frames)
        front_end = front_end.replace_input(features=features, has_features=has_features)
    if task.xvectors:
        front_end = front_end.replace_input(xvectors=load_xvectors(task.xvectors, front_end.frames))
    if task.speech_source and task.stage != "beamform":
        log.info("speech: %s", task.speech_source)
    return front_end
