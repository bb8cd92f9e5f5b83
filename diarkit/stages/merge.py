"""The last step of a stage: merge the results of its meetings into a data directory."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from diarkit.audio.files import get_file_state
from diarkit.audio.source import FileStateGetter, make_wav_entry
from diarkit.config import Bounds, Settings
from diarkit.datadir.ids import encode_file_name
from diarkit.datadir.output_directory import write_tables
from diarkit.datadir.tables import (
    MIN_UTTERANCE_FRAMES,
    TableLines,
    build_label_tables,
    build_side_tables,
    make_utterance,
)
from diarkit.formats.conf import format_conf_lines
from diarkit.formats.datadir import STATUS_FAILED, STATUS_NO_SPEECH, STATUS_OK, Meeting, Utterance
from diarkit.formats.origin import Origin, compute_speech_digest
from diarkit.formats.table import format_table_lines
from diarkit.stages.pipeline import MergedResults, PipelineStage
from diarkit.stages.plan import compute_archive_digest, compute_audio_digest, compute_models_digest
from diarkit.stages.store import TaskStore
from diarkit.stages.task import SIGNAL_FILE, StageTask, TaskResult
from diarkit.timeline import to_frames


class Merger:
    """Writes into `draft` the files that will be published in `store.output_directory`."""

    def __init__(self, stage: PipelineStage, store: TaskStore, draft: Path, stat_file: FileStateGetter) -> None:
        self.stage = stage
        self.store = store
        self.draft = draft
        self.stat_file = stat_file
        self.tasks = {task.meeting: task for task in store.tasks if task.meeting in store.results}
        self.has_segments = stage.detects_speech or any(result.speech is not None for result in store.results.values())
        names = {*stage.required_archives, *(name for result in store.results.values() for name in result.offsets)}
        self.scps = {name: self._concatenate_archives(name) for name in sorted(names)}
        self.utt2spk: dict[str, str] = {}

    def write(self, meetings: list[Meeting]) -> None:
        merged_meetings = [
            self._apply_result(meeting) if meeting.id in self.tasks else self._mark_failed(meeting)
            for meeting in meetings
        ]
        tables = self._build_kaldi_tables([meeting for meeting in merged_meetings if meeting.utterances])
        tables |= build_side_tables(merged_meetings)
        tables |= build_label_tables(merged_meetings, self.stage.reference_table)
        tables["settings.conf"] = format_conf_lines(self.store.tasks[0].options if self.store.tasks else {})
        write_tables(self.draft, tables)

    def _build_kaldi_tables(self, meetings: list[Meeting]) -> TableLines:
        utterances = [utterance for meeting in meetings for utterance in meeting.utterances]
        tables = {
            "wav.scp": format_table_lines({meeting.id: meeting.origin.wav for meeting in meetings}),
            "reco2dur": format_table_lines(
                {meeting.id: self.store.results[meeting.id].seconds for meeting in meetings}
            ),
            **{f"{name}.scp": format_table_lines(scp) for name, scp in self.scps.items()},
        }
        results = {key: self.store.results[key] for key in self.tasks}
        speaker_by_utterance = {utterance: self.utt2spk[utterance.id] for utterance in utterances}
        tables |= self.stage.build_tables(MergedResults(results, speaker_by_utterance, self.scps))
        if not self.has_segments:
            del tables["segments"]
        return tables

    def _mark_failed(self, meeting: Meeting) -> Meeting:
        reason = self.store.failures.get(meeting.id, meeting.reason)
        return replace(
            meeting, utterances=[], status=STATUS_FAILED, reason=reason, origin=Origin(self.stage.name), slivers=[]
        )

    def _apply_result(self, meeting: Meeting) -> Meeting:
        task = self.tasks[meeting.id]
        result = self.store.results[meeting.id]
        utterances = self._build_utterances(task, result)
        published_wav, current_wav = (result.wav, result.wav) if result.wav else self._link_wav(task)
        groups = ["signal", "sad"] if "sad" in task.options else ["signal"]
        groups += self.stage.recorded_groups
        settings = Settings.from_options(task.options)
        origin = Origin(
            self.stage.name,
            settings.system.system,
            published_wav,
            compute_audio_digest(meeting, current_wav, self.stat_file),
            task.speech_source if self.stage.detects_speech or result.speech is not None else "",
            compute_speech_digest(utterance[2:] for utterance in utterances),
            compute_models_digest(vars(settings.sad), self.stat_file),
            {name: self._compute_archive_digest(name, keys, task) for name, keys in result.offsets.items()},
            self.stage.runs_system and settings.speakers.get_bounds(task.num_speakers) != Bounds(),
            {group: vars(getattr(settings, group)) for group in groups},
            result.retimed,
        )
        slivers = [(start, end) for start, end in result.speech or () if to_frames(end - start) < MIN_UTTERANCE_FRAMES]
        status = STATUS_OK if utterances or slivers or result.turns else STATUS_NO_SPEECH
        return replace(meeting, utterances=utterances, status=status, reason="", origin=origin, slivers=slivers)

    def _build_utterances(self, task: StageTask, result: TaskResult) -> list[Utterance]:
        meeting_id = task.meeting
        speaker_by_utterance = {
            make_utterance(speaker, meeting_id, region)
            if self.has_segments
            else Utterance(meeting_id, meeting_id, *region): speaker
            for speaker, region in self.stage.list_segments(meeting_id, result)
            if to_frames(region[1] - region[0]) >= (MIN_UTTERANCE_FRAMES if self.has_segments else 1)
        }
        self.utt2spk |= {utterance.id: speaker for utterance, speaker in speaker_by_utterance.items()}
        return list(speaker_by_utterance)

    def _link_wav(self, task: StageTask) -> tuple[str, str]:
        """Link the task's WAV into the draft. Return its entry after publication, and its path in the draft."""
        name = Path("wav") / f"{encode_file_name(task.meeting)}.wav"
        self.store.link_result_file(task, SIGNAL_FILE, self.draft / name)
        return make_wav_entry(self.store.output_directory / name), str(self.draft / name)

    def _concatenate_archives(self, name: str) -> dict[str, str]:
        """Concatenate the meetings' archives called `name` in the draft. Return the scp entries of the result."""
        scp: dict[str, str] = {}
        published_path = self.store.output_directory / f"{name}.ark"
        with (self.draft / published_path.name).open("wb") as archive:
            for meeting, task in self.tasks.items():
                offsets = self.store.results[meeting].offsets.get(name)
                if not offsets:
                    continue
                scp |= {key: f"{published_path}:{archive.tell() + offset}" for key, offset in offsets.items()}
                with (self.store.get_result_directory(task) / published_path.name).open("rb") as part:
                    shutil.copyfileobj(part, archive)
            archive.flush()
            os.fsync(archive.fileno())
        return scp

    def _compute_archive_digest(self, name: str, keys: Iterable[str], task: StageTask) -> str:
        entries = [self.scps[name][key] for key in keys]
        return compute_archive_digest(
            name, entries, get_file_state(self.draft / f"{name}.ark"), task.options, self.stat_file
        )
