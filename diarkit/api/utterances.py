"""`diarkit utterances`: the turns of a result, joined and cut to the lengths that a recogniser takes."""

import math
from collections.abc import Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path

import numpy as np

from diarkit.audio.source import open_entry
from diarkit.core.arguments import check_argument_types
from diarkit.datadir.output_directory import lock_output_directory
from diarkit.datadir.reader import DataDir
from diarkit.datadir.tables import ID_SEPARATOR, MIN_UTTERANCE_FRAMES, build_segment_tables, make_utterance
from diarkit.errors import InputError, SettingsError
from diarkit.formats.datadir import Utterance
from diarkit.formats.rttm import sanitize_field
from diarkit.formats.table import format_table_lines
from diarkit.parallel.pool import parallel_map
from diarkit.parallel.runner import JobConfig
from diarkit.stages.label_sets import read_hypothesis
from diarkit.timeline import HOP_SAMPLES, Floats, Turn, to_frames
from diarkit.transcripts.utterances import group_into_utterances

MIN_LENGTH_LIMIT_SECONDS = 1.0  # the lower bound of `max_length`

MeetingTask = tuple[str, str, float, Sequence[Turn]]  # a meeting, its entry in wav.scp, its seconds and its turns


@check_argument_types
def utterances(
    hypothesis: str | PathLike[str],
    out: str | PathLike[str],
    *,
    max_length: float = 20.0,
    max_gap: float = 0.5,
    nj: int = 1,
    allow_partial: bool = False,
) -> DataDir:
    """Write a data directory for ASR from the one that `diarize` or `link` wrote to `hypothesis`.

    A speaker's turns are joined over gaps of up to `max_gap` seconds, and whatever then lasts over `max_length` seconds
    is cut at its pauses. With `allow_partial`, the meetings that failed to be diarized are left out.
    """
    if not (MIN_LENGTH_LIMIT_SECONDS <= max_length < math.inf and 0 <= max_gap < math.inf):
        raise SettingsError(
            f"--max-length takes seconds from {MIN_LENGTH_LIMIT_SECONDS:g} up, and --max-gap from 0 up; "
            f"not {max_length} and {max_gap}"
        )
    worker_count = JobConfig(nj).get_core_count()
    hyp = read_hypothesis(hypothesis, allow_partial, "cut")
    if not hyp.data or not hyp.data.is_diarized:
        raise InputError(f"{hypothesis}: this needs the audio too, so give a directory that `diarkit diarize` wrote")
    entries = dict(hyp.data.recordings.iter_pairs())
    durations = hyp.durations
    tasks = [(key, entry, durations.get(key, math.inf), hyp.annotations[key].turns) for key, entry in entries.items()]
    with lock_output_directory(Path(out), "utterances", [hyp.data.path], entries.values()) as output_directory:
        results = parallel_map(
            partial(_segment_meeting, max_length, max_gap, _is_linked(hyp.data)), tasks, worker_count
        )
        utterance_speakers = dict(pair for pairs in results for pair in pairs)
        if not utterance_speakers:
            raise InputError(f"{hypothesis}: the hypothesis has no turns to make utterances from")
        recording_ids = {utterance.recording for utterance in utterance_speakers}
        tables = build_segment_tables(utterance_speakers) | {
            "wav.scp": format_table_lines({key: entries[key] for key in recording_ids})
        }
        if recording_ids <= durations.keys():
            tables["reco2dur"] = format_table_lines({key: durations[key] for key in recording_ids})
        output_directory.publish_tables(tables)
    return DataDir(out)


def _is_linked(data: DataDir) -> bool:
    """Detect the output of `link`, whose utterance ids start with the speaker; `diarize` starts with the meeting."""
    return not all(map(str.startswith, data.segments.ids, (key + ID_SEPARATOR for key in data.segments.recordings)))


def _segment_meeting(max_length: float, max_gap: float, linked: bool, task: MeetingTask) -> list[tuple[Utterance, str]]:
    """Return a meeting's utterances with their speaker ids. The audio is opened only if a turn exceeds `max_length`."""
    key, entry, seconds, turns = task
    prefix = "" if linked else key + ID_SEPARATOR
    suffix = ID_SEPARATOR + key if linked else ""
    get_audio = cache(partial(open_entry, key, entry))

    def read_power(start: int, stop: int) -> Floats:
        return (
            np.square(get_audio().read(start * HOP_SAMPLES, stop * HOP_SAMPLES)[0])
            .reshape(-1, HOP_SAMPLES)
            .mean(axis=1)
        )

    clipped_turns = [Turn(start, min(end, seconds), speaker) for start, end, speaker in turns if start < seconds]
    return [
        (
            make_utterance(f"{prefix}{sanitize_field(speaker)}{suffix}", key, (start, end)),
            f"{prefix}{sanitize_field(speaker)}",
        )
        for start, end, speaker in group_into_utterances(clipped_turns, read_power, max_length, max_gap)
        if to_frames(end - start) >= MIN_UTTERANCE_FRAMES
    ]
