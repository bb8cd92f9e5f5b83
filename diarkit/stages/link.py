"""The stage `link`: one label for each person over all the meetings of a result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from diarkit.datadir.output_directory import write_tables
from diarkit.datadir.reader import DataDir
from diarkit.datadir.tables import (
    ID_SEPARATOR,
    MIN_UTTERANCE_FRAMES,
    build_confidence_table,
    build_label_tables,
    build_name_table,
    build_segment_tables,
    build_side_tables,
    make_utterance,
)
from diarkit.formats.atomic import write_atomically
from diarkit.formats.datadir import NAME_TABLE, STATUS_FAILED, Meeting
from diarkit.formats.model_file import EMBEDDER
from diarkit.formats.rttm import format_rttm_lines, sanitize_field
from diarkit.formats.table import format_table_lines
from diarkit.identification.linking import Links, link_speakers
from diarkit.identification.score_fusion import EXTERNAL_IDENTITY, FusedCalibration
from diarkit.identification.scores import Calibration, SpeakerEmbeddings
from diarkit.identification.voiceprints import PLACEHOLDER_NAME_PATTERN
from diarkit.models.fusion_model import load_fusion_model
from diarkit.stages.model_paths import resolve_model_paths
from diarkit.stages.store import TaskStore
from diarkit.stages.task import EMBEDDINGS_FILE, Stage, StageTask, TaskResult, list_speakers
from diarkit.timeline import RatedTurn, Turn, copy_confidences, to_frames

if TYPE_CHECKING:
    from diarkit.pipelines.front_end import FrontEnd

SpeakerKey = tuple[str, str]  # a meeting id, and a speaker label in that meeting


class LinkStage(Stage):
    name = "link"
    keeps_results = False

    def __init__(self, hypothesis: DataDir, turns: Mapping[str, Sequence[Turn]], options: dict[str, str]) -> None:
        """Plan a task for each meeting of `hypothesis` that has `turns`.

        `options` may name the `fusion_model` whose embedding is used, and an `embedding_model`.
        """
        from diarkit.features.frame_embeddings import get_embedding_dims

        self.hypothesis = hypothesis
        options = dict(resolve_model_paths(options))
        model = load_fusion_model(options["fusion_model"])
        builtin = Calibration.from_constants(model.constants[EMBEDDER])
        self.calibration = FusedCalibration(
            builtin, get_embedding_dims(model.embedding), model.constants[EXTERNAL_IDENTITY]
        )
        self.tasks = [
            StageTask(
                self.name,
                key,
                {key: meeting.origin.wav} if meeting.origin.wav else meeting.mics,
                options,
                turns=list(turns[key]),
            )
            for key, meeting in hypothesis.meetings.items()
            if turns.get(key)
        ]

    @classmethod
    def execute(cls, task: StageTask, front_end: "FrontEnd", directory: Path, result: TaskResult) -> None:
        from diarkit.pipelines.naming import embed_labelled_speakers

        turns = task.turns or []
        with write_atomically(directory / EMBEDDINGS_FILE, private=True) as draft, draft.open("wb") as file:
            np.save(file, np.column_stack(embed_labelled_speakers(front_end, turns, list_speakers(turns))))

    def write_output(self, store: TaskStore, draft: Path) -> None:
        tasks = [task for task in store.tasks if task.meeting in store.results]
        matrices = [np.load(store.get_result_directory(task) / EMBEDDINGS_FILE) for task in tasks]
        meeting_speakers = [list_speakers(task.turns or ()) for task in tasks]
        speakers = [
            (task.meeting, label) for task, labels in zip(tasks, meeting_speakers, strict=True) for label in labels
        ]
        names = sorted({label for _, label in speakers if not PLACEHOLDER_NAME_PATTERN.fullmatch(label)})
        name_indices = {name: index for index, name in enumerate(names)}
        named_indices = [np.array([name_indices.get(label, -1) for label in labels]) for labels in meeting_speakers]
        embeddings = [SpeakerEmbeddings(matrix[:, :-1], matrix[:, -1]) for matrix in matrices]
        links = link_speakers(embeddings, self.calibration, named_indices) if matrices else Links([], [])
        person_indices = dict(zip(speakers, map(int, chain(*links.people)), strict=True))
        new_labels = _assign_labels(person_indices, names)
        name_confidences = {
            speaker: float(probability)
            for speaker, probability in zip(speakers, chain(*links.probabilities), strict=True)
            if person_indices[speaker] < len(names) and speaker[1] not in name_indices
        }

        def relabel_turn(meeting_id: str, turn: Turn) -> Turn:
            speaker = meeting_id, turn.speaker
            relabelled = copy_confidences(turn, turn._replace(speaker=new_labels[speaker]))
            return RatedTurn.from_turn(relabelled, name_confidence=name_confidences.get(speaker))

        linked_turns = {task.meeting: [relabel_turn(task.meeting, turn) for turn in task.turns or ()] for task in tasks}
        speaker_by_utterance = {
            make_utterance(f"{sanitize_field(label)}{ID_SEPARATOR}{key}", key, (start, end)): sanitize_field(label)
            for key, turns in linked_turns.items()
            for start, end, label in turns
            if to_frames(end) - to_frames(start) >= MIN_UTTERANCE_FRAMES
        }
        meetings = [
            _mark_failure(meeting, store.failures.get(key)) for key, meeting in self.hypothesis.meetings.items()
        ]
        used_recordings = {utterance.recording for utterance in speaker_by_utterance}
        tables = {
            name: format_table_lines(
                {key: text for key, text in self.hypothesis.table(name).iter_pairs() if key in used_recordings}
            )
            for name in ("wav.scp", "reco2dur")
            if (self.hypothesis.path / name).exists()
        }
        tables |= build_side_tables(meetings) | build_label_tables(meetings, "ref.rttm")
        tables |= build_name_table(set(self.hypothesis.table(NAME_TABLE).texts) & set(names))
        tables |= build_segment_tables(speaker_by_utterance)
        tables["rttm"] = [line for key, turns in linked_turns.items() for line in format_rttm_lines(key, turns)]
        write_tables(draft, tables | build_confidence_table(linked_turns))


def _assign_labels(person_indices: Mapping[SpeakerKey, int], names: Sequence[str]) -> dict[SpeakerKey, str]:
    """Return each speaker's label. The first people have `names`; the others are numbered in order of appearance."""
    label_by_person = dict(enumerate(names))
    numbers = count(1)
    person_count = len(set(person_indices.values()))
    width = max(2, len(str(person_count)))
    for person in person_indices.values():
        if person not in label_by_person:
            label_by_person[person] = f"spk{next(numbers):0{width}}"
    return {speaker: label_by_person[person] for speaker, person in person_indices.items()}


def _mark_failure(meeting: Meeting, reason: str | None) -> Meeting:
    return replace(meeting, status=STATUS_FAILED, reason=reason) if reason else meeting
