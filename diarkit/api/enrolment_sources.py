"""The voices that `diarkit enrol` takes from a clip of one person, or from a meeting with named turns."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diarkit.audio.source import make_wav_entry, open_microphones
from diarkit.config import Bounds, Settings
from diarkit.datadir.ids import get_track_names, sanitize_id
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import sanitize_field
from diarkit.identification.enrolled_speakers import EnrolledSpeakers
from diarkit.identification.voiceprints import (
    PLACEHOLDER_NAME_PATTERN,
    Enrolment,
    EnrolmentSource,
    validate_person_name,
)
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.dispatch import run_system
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.pipelines.naming import embed_labelled_speakers
from diarkit.stages.label_sets import LabelSource, read_hypothesis, read_reference
from diarkit.stages.meeting_selection import open_meetings
from diarkit.stages.task import uses_first_clock
from diarkit.timeline import Turn, check_turns_within, group_regions_by_speaker, to_seconds, turns_to_activity

log = logging.getLogger(__name__)

# A clip is refused if other voices have this much of its speech.
MAX_OTHER_SECONDS = 2.0
MAX_OTHER_SHARE = 0.1
MIN_TURN_CORRELATION = 0.6  # of turns that name no recording, with the diarization of the audio


class LabelledMeeting(NamedTuple):
    meeting: Meeting
    turns: list[Turn]
    unverified_path: Path | None  # of the turns, if neither an id nor the file's name ties them to this meeting


class EnrolledRecording(NamedTuple):
    audio_digest: str
    turns: list[Turn]  # that replace what was enrolled from this audio before
    enrolments: list[Enrolment]


def read_clip(name: str, enrolled: EnrolledSpeakers, settings: Settings, path: Path) -> EnrolledRecording:
    clip = FrontEnd(MeetingInput(partial(open_microphones, {path.stem: make_wav_entry(path)})), settings)
    with limit_threads():
        result = run_system(clip, Bounds()) if clip.speech.any() else None
        voices = embed_labelled_speakers(clip, result, result.speakers, enrolled) if result else None
    if not voices or not voices.seconds.any():
        raise InputError(f"{path}: no speech found")
    vectors, seconds = voices
    other_seconds = seconds.sum() - seconds.max()
    if other_seconds >= max(MAX_OTHER_SECONDS, MAX_OTHER_SHARE * seconds.sum()):
        raise InputError(
            f"{path}: this holds more than one voice, {seconds.max():.0f} s of one and {other_seconds:.0f} s of "
            "others; give a clip of one person, or name the speakers in a report and give its RTTM as --turns"
        )
    turn = Turn(0, to_seconds(clip.frames), name)
    source = EnrolmentSource(path.name, compute_audio_digest(clip), [turn[:2]])
    enrolment = Enrolment(name, vectors[seconds.argmax()], float(seconds.max()), source)
    return EnrolledRecording(source.audio_digest, [turn], [enrolment])


def list_labelled_meetings(
    paths: list[Path], turns: LabelSource | None, meeting_ids: Sequence[str]
) -> Iterator[LabelledMeeting]:
    if len(paths) != 1:
        raise InputError(
            "give --name for clips of one person; or one recording, folder or data directory, with --turns"
        )
    (path,) = paths
    if turns is None and not (path / "wav.scp").exists():
        raise InputError(f"{path}: give --name if it holds one person, or --turns with the names of its speakers")
    data = DataDir(path) if turns is None else None
    labels = (
        read_reference(data) if data and not data.is_diarized else read_hypothesis(path if turns is None else turns)
    )
    for key, meeting in open_meetings(path, labels, meeting_ids).selected.items():
        annotation = labels.annotations.get(key)
        if not annotation or not annotation.turns:
            continue
        unverified_path = None
        if annotation.anonymous and not meeting_ids and isinstance(turns, str | PathLike):
            is_named_alike = f"{sanitize_id(Path(turns).stem)}.".startswith(f"{sanitize_id(key)}.")
            unverified_path = None if is_named_alike else Path(turns)
        meeting = replace(labels.meetings.get(key, meeting), mics=meeting.mics)
        yield LabelledMeeting(meeting, annotation.turns, unverified_path)


def read_meeting(enrolled: EnrolledSpeakers, settings: Settings, labelled: LabelledMeeting) -> EnrolledRecording:
    """Enrol each name from its confirmed turns. A turn with an automatic name is kept out, like a stranger's."""
    meeting, turns, unverified_path = labelled
    track_names = get_track_names(meeting.id, meeting.mics) if meeting.tracks else ()
    given = MeetingInput(partial(open_microphones, meeting.mics), meeting.uem, track_names, uses_first_clock(meeting))
    front_end = FrontEnd(given, settings)
    confirmed_turns = [turn for turn in turns if turn.name_confidence is None]
    automatic_turns = [turn._replace(speaker="") for turn in turns if turn.name_confidence is not None]
    regions = group_regions_by_speaker(confirmed_turns)
    speakers = sorted(speaker for speaker in regions if not PLACEHOLDER_NAME_PATTERN.fullmatch(speaker))
    with limit_threads():
        check_turns_within(turns, to_seconds(front_end.frames), meeting.id)
        if unverified_path and compute_turn_correlation(front_end, turns) < MIN_TURN_CORRELATION:
            raise InputError(
                f"{unverified_path}: this file names no recording, and its turns do not follow the speech of "
                f"{meeting.id}; if they are of that recording, add --meeting {meeting.id}"
            )
        vectors, seconds = embed_labelled_speakers(front_end, confirmed_turns + automatic_turns, speakers, enrolled)
        audio_digest = compute_audio_digest(front_end)
    enrolments = [
        Enrolment(
            validate_person_name(speaker), vector, duration, EnrolmentSource(meeting.id, audio_digest, regions[speaker])
        )
        for speaker, vector, duration in zip(speakers, vectors, seconds.tolist(), strict=True)
    ]
    return EnrolledRecording(audio_digest, confirmed_turns, enrolments)


def confirm_names(labelled: LabelledMeeting, names: Sequence[str]) -> LabelledMeeting:
    """Return the meeting without the automatic marks of these `names`."""
    fields = set(map(sanitize_field, names))
    turns = [Turn(*turn) if sanitize_field(turn.speaker) in fields else turn for turn in labelled.turns]
    return labelled._replace(turns=turns)


def compute_turn_correlation(meeting: FrontEnd, turns: Sequence[Turn]) -> float:
    """Return the mean, by speech, of each speaker's highest correlation with a diarized speaker or with all speech."""
    result = run_system(meeting, Bounds())
    given = turns_to_activity(turns, sorted({turn.speaker for turn in turns}), meeting.frames)
    diarized = np.column_stack([turns_to_activity(result, result.speakers, meeting.frames), meeting.speech])
    given_scores, diarized_scores = (
        (activity - activity.mean(axis=0, dtype=np.float32)) / (activity.std(axis=0, dtype=np.float32) + 1e-6)
        for activity in (given, diarized)
    )
    correlations = given_scores.T @ diarized_scores / meeting.frames
    return float(np.average(correlations.max(axis=1), weights=given.sum(axis=0) + 1e-6))


def compute_audio_digest(meeting: FrontEnd) -> str:
    """Return a digest of the first microphone's samples, which identifies a recording whatever its file is called."""
    digest = hashlib.sha256()
    for block in meeting.mics.select_channel(0):
        digest.update(block.tobytes())
    return digest.hexdigest()[:16]
