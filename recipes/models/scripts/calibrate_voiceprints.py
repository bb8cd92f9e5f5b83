#!/usr/bin/env python3
"""Fit the calibration of voiceprints for a model's embedding, on people who appear in several meetings.

First the embedding is rotated so that its first values are those in which one voice varies most from meeting to
meeting. No cosine changes, so the diarization does not. Voiceprints leave those values out, which is nuisance attribute
projection (Solomonoff et al., 2005). Then `diarkit.identification.scores` is fitted by maximum likelihood.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from scipy import optimize, special
from typer import Argument, Option

from diarkit.audio.source import open_entry
from diarkit.cli import script
from diarkit.config import Settings
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.features.bands import BAND_COUNT
from diarkit.features.frame_embeddings import get_embedding_dims
from diarkit.formats.model_file import EMBEDDER, write_model
from diarkit.identification.score_fusion import EXTERNAL_IDENTITY, FusedCalibration
from diarkit.identification.scores import MIN_SPEECH_SECONDS, Calibration, PersonStatistics, SpeakerEmbeddings
from diarkit.models.fusion_model import FusionModel, load_fusion_model
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.pipelines.naming import embed_labelled_speakers
from diarkit.stages.recordings import resolve_audio_settings
from diarkit.timeline import Floats, Turn
from diarkit.training.export import export_network, load_embedding, rotate_embedding

MIN_ROTATION_SECONDS = 8.0
EXCERPT_SECONDS = 30, 120  # from the middle of a meeting, beside the whole
TARGET_PRIOR = 0.05  # near the operating point of a file of 10 people
MAX_FALSE_ACCEPTANCE_RATE = 1e-4  # of a pair: with 100 people enrolled, one stranger in 100
# Trials with one enrolment cannot tell `session` and `shared` from the scale and the threshold, so they stay fixed.
FITTED_NAMES = "duration", "scale", "threshold", "room_slope", "bend"


class Session(NamedTuple):
    """The speakers of one meeting, or of an excerpt of it."""

    meeting_id: str
    people: list[str]
    voices: SpeakerEmbeddings


def read_sessions(data: DataDir, settings: Settings) -> Iterator[list[Session]]:
    """Yield the sessions of each meeting by its last microphone, the whole meeting first."""
    for meeting in data.meetings.values():
        turns = meeting.reference.turns if meeting.reference else []
        if not turns:
            continue
        front_end = FrontEnd(MeetingInput(partial(open_entry, *max(meeting.mics.items()))), settings)
        middle = max(turn.end for turn in turns) / 2
        windows = [(0, np.inf), *((middle - seconds / 2, middle + seconds / 2) for seconds in EXCERPT_SECONDS)]
        names = sorted({turn.speaker for turn in turns})
        sessions = []
        for start, end in windows:
            clipped = [Turn(max(turn.start, start), min(turn.end, end), turn.speaker) for turn in turns]
            vectors, seconds = embed_labelled_speakers(
                front_end, [turn for turn in clipped if turn.end > turn.start], names
            )
            rows = np.flatnonzero(seconds >= MIN_SPEECH_SECONDS)
            people = [names[row].rpartition("_")[2] for row in rows]
            sessions.append(Session(meeting.id, people, SpeakerEmbeddings(vectors[rows], seconds[rows])))
        yield sessions


def find_room_directions(sessions: Sequence[Session]) -> Floats:
    """Return a rotation whose first rows are the principal directions of the deviations from each person's mean."""
    person_vectors = defaultdict[str, list[Floats]](list)
    for session in sessions:
        for person, vector, seconds in zip(session.people, *session.voices, strict=True):
            if seconds >= MIN_ROTATION_SECONDS:
                person_vectors[person].append(vector)
    deviations = [vectors - np.mean(vectors, axis=0) for vectors in person_vectors.values() if len(vectors) > 1]
    if not deviations:
        raise InputError(f"no speaker has {MIN_ROTATION_SECONDS:g} s of speech in more than one meeting")
    return np.linalg.svd(np.vstack(deviations))[2]


class Trials:
    """Each session's speakers, against one enrolment from any other meeting."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self.sessions = sessions
        self.enrolled = SpeakerEmbeddings(
            *map(np.concatenate, zip(*(session.voices for session in sessions), strict=True))
        )
        people = np.concatenate([session.people for session in sessions])
        meeting_ids = np.concatenate([[session.meeting_id] * len(session.people) for session in sessions])
        self.is_target = (people[:, None] == people) & (meeting_ids[:, None] != meeting_ids)
        self.is_nontarget = (people[:, None] != people) & (meeting_ids[:, None] != meeting_ids)

    def enrol_people(self, calibration: Calibration | FusedCalibration) -> PersonStatistics:
        count = len(self.enrolled.seconds)
        return calibration.accumulate_statistics(self.enrolled, np.arange(count), count)

    def compute_log_ratios(self, calibration: Calibration) -> Floats:
        people = self.enrol_people(calibration)
        return np.vstack([calibration.compute_log_ratios(session.voices, people) for session in self.sessions])

    def fit_constants(
        self,
        compute_log_ratios: Callable[[dict[str, float]], Floats],
        initial: Mapping[str, float],
    ) -> dict[str, float]:
        """Return the constants that minimize the cross-entropy of `compute_log_ratios`."""

        def compute_loss(values: Floats) -> float:
            log_ratios = compute_log_ratios(dict(zip(initial, values.tolist(), strict=True)))
            logits = log_ratios.astype(np.float64) + special.logit(TARGET_PRIOR)
            target_loss = np.logaddexp(0, -logits[self.is_target]).mean()
            return TARGET_PRIOR * target_loss + (1 - TARGET_PRIOR) * np.logaddexp(0, logits[self.is_nontarget]).mean()

        bounds = [(0, None)] * len(initial)
        start = list(initial.values())
        result = optimize.minimize(compute_loss, start, method="Nelder-Mead", bounds=bounds, options={"xatol": 0.005})
        return dict(zip(initial, result.x.round(3).tolist(), strict=True))


def fit_builtin_calibration(trials: Trials, initial: Calibration) -> Calibration:
    constants = trials.fit_constants(
        lambda values: trials.compute_log_ratios(initial._replace(**values)),
        {name: getattr(initial, name) for name in FITTED_NAMES},
    )
    calibration = initial._replace(**constants)
    nontarget_ratios = trials.compute_log_ratios(calibration)[trials.is_nontarget]
    min_log_ratio = float(np.quantile(nontarget_ratios, 1 - MAX_FALSE_ACCEPTANCE_RATE))
    return calibration._replace(min_log_ratio=round(max(min_log_ratio, 0), 3))


def fit_external_constants(trials: Trials, initial: FusedCalibration) -> dict[str, float]:
    people = trials.enrol_people(initial)
    return trials.fit_constants(
        lambda values: replace(initial, constants=values).compute_external_ratios(trials.enrolled, people),
        initial.constants,
    )


def map_vectors(sessions: Sequence[Session], function: Callable[[Floats], Floats]) -> list[Session]:
    return [
        session._replace(voices=SpeakerEmbeddings(function(session.voices.vectors), session.voices.seconds))
        for session in sessions
    ]


def calibrate_model(model: FusionModel, meetings: Sequence[list[Session]]) -> FusionModel:
    """Return `model` with its embedding rotated, and with the constants that are fitted to the `meetings`."""
    dims = get_embedding_dims(model.embedding)
    whole_meetings = map_vectors([sessions[0] for sessions in meetings], lambda vectors: vectors[:, :dims])
    rotation = find_room_directions(whole_meetings)
    fused_sessions = map_vectors(
        [session for sessions in meetings for session in sessions if session.people],
        lambda vectors: np.hstack([vectors[:, :dims] @ rotation.T, vectors[:, dims:]]),
    )
    builtin_trials = Trials(map_vectors(fused_sessions, lambda vectors: vectors[:, :dims]))
    calibration = fit_builtin_calibration(builtin_trials, Calibration.from_constants(model.constants[EMBEDDER]))
    constants = {EMBEDDER: {f"identity_{name}": value for name, value in calibration._asdict().items()}}
    fused = FusedCalibration(calibration, dims, model.constants[EXTERNAL_IDENTITY])
    adapted = fused.estimate_baseline(session.voices for session in fused_sessions)
    if adapted:
        constants[EXTERNAL_IDENTITY] = fit_external_constants(Trials(fused_sessions), adapted)
    embedding = load_embedding(model.embedding)
    rotate_embedding(embedding, rotation)
    return replace(model, embedding=export_network(embedding, BAND_COUNT), constants=model.constants | constants)


def main(
    data: Annotated[Path, Argument(help="Labelled meetings. A name, or its part after the last _, is one person.")],
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A fusion model that has not been trained on them.")],
    output_path: Annotated[Path, Argument(help="The model to write.")],
    embedding_model: Annotated[str, Option(help="Fit the fusion with external embeddings too, with this one.")] = "",
) -> None:
    settings = resolve_audio_settings({"fusion_model": model_path, "embedding_model": embedding_model})
    meetings = list(read_sessions(DataDir(data), settings))
    write_model(output_path, calibrate_model(load_fusion_model(str(model_path)), meetings).to_model_file())


if __name__ == "__main__":
    script(main)
