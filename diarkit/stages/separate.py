"""The stage `separate`: one signal for each speaker, and a data directory of their turns."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from diarkit.audio.blocks import write_wav
from diarkit.audio.source import make_wav_entry
from diarkit.datadir.ids import MAX_ID_BYTES, encode_file_name
from diarkit.datadir.output_directory import write_tables
from diarkit.datadir.tables import ID_SEPARATOR, MIN_UTTERANCE_FRAMES, build_segment_tables, make_utterance
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting, Utterance
from diarkit.formats.rttm import sanitize_field
from diarkit.formats.table import format_table_lines
from diarkit.stages.store import TaskStore
from diarkit.stages.task import Stage, StageTask, TaskResult, get_speaker_file_name, list_speakers, uses_first_clock
from diarkit.timeline import (
    SAMPLE_RATE,
    Turn,
    check_turns_within,
    merge_regions,
    to_frames,
    to_seconds,
    turns_to_activity,
)

if TYPE_CHECKING:
    from diarkit.pipelines.front_end import FrontEnd

log = logging.getLogger(__name__)

MAX_STEM_BYTES = MAX_ID_BYTES + 60  # of a file that is named after a meeting and a speaker


class SeparateStage(Stage):
    name = "separate"

    def __init__(self, meetings: Iterable[Meeting], turns: Mapping[str, Sequence[Turn]]) -> None:
        """Plan a task for each of `meetings`. `turns` are by meeting, on the clock that its origin records."""
        self.tasks = [
            StageTask(
                self.name,
                meeting.id,
                meeting.mics,
                {},
                tracks=meeting.tracks,
                first_clock=uses_first_clock(meeting),
                turns=list(turns[meeting.id]),
            )
            for meeting in meetings
        ]
        self.recording_ids = _make_recording_ids(self.tasks)

    @classmethod
    def execute(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        from diarkit.multichannel.channel_stats import compute_channel_stats
        from diarkit.multichannel.separation.separate import select_separation_channels, separate_speakers

        turns = task.turns or []
        mics = front_end.audio.tracks.audio if task.tracks else front_end.mics
        result.seconds = mics.samples / SAMPLE_RATE
        check_turns_within(turns, result.seconds, task.meeting)
        stats = (
            front_end.audio.channel_stats if mics is front_end.mics else compute_channel_stats(mics, front_end.region)
        )
        if len(select_separation_channels(stats)) < 2:
            log.warning("one microphone cannot separate voices, so each speaker's turns are only cut out of it")
        activity = turns_to_activity(turns, list_speakers(turns), mics.frames)
        for speaker_index, signal in enumerate(separate_speakers(mics if stats else front_end.signal, activity, stats)):
            write_wav(directory / get_speaker_file_name(speaker_index), signal)

    def write_output(self, store: TaskStore, draft: Path) -> None:
        entries = {}
        durations = {}
        source_meetings = {}
        speaker_by_utterance: dict[Utterance, str] = {}
        for task in store.tasks:
            result = store.results.get(task.meeting)
            if not result:
                continue
            turns = task.turns or ()
            audio_end = to_seconds(int(result.seconds / to_seconds(1)))
            for speaker_index, speaker in enumerate(list_speakers(turns)):
                recording = self.recording_ids[task.meeting, speaker]
                speaker_id = ID_SEPARATOR.join([task.meeting, sanitize_field(speaker)])
                wav_name = f"wav/{encode_file_name(recording)}.wav"
                store.link_result_file(task, get_speaker_file_name(speaker_index), draft / wav_name)
                regions = merge_regions((start, min(end, audio_end)) for start, end, label in turns if label == speaker)
                regions = [
                    (start, end) for start, end in regions if to_frames(end) - to_frames(start) >= MIN_UTTERANCE_FRAMES
                ]
                if regions:
                    entries[recording] = make_wav_entry(store.output_directory / wav_name)
                    durations[recording] = result.seconds
                    source_meetings[recording] = task.meeting
                    for region in regions:
                        speaker_by_utterance[make_utterance(speaker_id, recording, region)] = speaker_id
        tables = {
            "wav.scp": format_table_lines(entries),
            "reco2dur": format_table_lines(durations),
            "reco2source": format_table_lines(source_meetings),
            **build_segment_tables(speaker_by_utterance),
        }
        write_tables(draft, tables)


def _make_recording_ids(tasks: Sequence[StageTask]) -> dict[tuple[str, str], str]:
    """Return the recording id for each (meeting, speaker), which also names the signal's file."""
    ids: dict[tuple[str, str], str] = {}
    key_by_stem: dict[str, tuple[str, str]] = {}
    for task in tasks:
        for speaker in list_speakers(task.turns or ()):
            key = task.meeting, speaker
            ids[key] = sanitize_field(f"{task.meeting}-{speaker}")
            stem = encode_file_name(ids[key])
            if len(stem.encode()) > MAX_STEM_BYTES:
                raise InputError(f"{ids[key]} is too long to name a file; shorten the speaker's name")
            other_key = key_by_stem.setdefault(stem.casefold(), key)
            if other_key != key:
                raise InputError(
                    f"{speaker!r} of {task.meeting} and {other_key[1]!r} of {other_key[0]} would share the file "
                    f"{stem}.wav; rename one of them"
                )
    return ids
