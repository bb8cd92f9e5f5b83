"""`diarkit enrol`: add the voice in some clips, or the named speakers of some meetings, to a voiceprint file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from diarkit.api.enrolment_sources import (
    EnrolledRecording,
    LabelledMeeting,
    confirm_names,
    list_labelled_meetings,
    read_clip,
    read_meeting,
)
from diarkit.audio.source import announce_commands
from diarkit.core.arguments import check_argument_types
from diarkit.errors import InputError, format_name_list
from diarkit.features.frame_embeddings import get_embedding_dims
from diarkit.formats.model_file import EMBEDDER, find_model
from diarkit.formats.rttm import sanitize_field
from diarkit.formats.text import check_target
from diarkit.identification.enrolled_speakers import EnrolledSpeakers
from diarkit.identification.scores import MIN_SPEECH_SECONDS, SpeakerEmbeddings
from diarkit.identification.voiceprints import (
    PLACEHOLDER_NAME_PATTERN,
    Enrolment,
    Voiceprints,
    lock_voiceprint_file,
    read_voiceprints,
    validate_person_name,
    write_voiceprints,
)
from diarkit.models.fusion_model import load_fusion_model
from diarkit.parallel.pool import parallel_map
from diarkit.parallel.runner import JobConfig
from diarkit.pipelines.naming import select_external_embedder
from diarkit.stages.label_sets import LabelSource
from diarkit.stages.recordings import resolve_audio_settings
from diarkit.timeline import collect_name_confidences

log = logging.getLogger(__name__)

File = str | PathLike[str]

MISMATCH_LOG_RATIO = -6.0  # below which a new recording seems to be of someone else


@check_argument_types
def enrol(
    prints: File,
    audio: File | Sequence[File],
    *,
    name: str | None = None,
    turns: LabelSource | None = None,
    meetings: Sequence[str] = (),
    confirm: Sequence[str] = (),
    model: File | None = None,
    embedding_model: File | None = None,
    nj: int = 1,
) -> dict[str, float]:
    """Add people to the voiceprint file `prints`, which is created if need be. Return the seconds of each, by name.

    Args:
        audio: with `name`, one or more clips of that person alone. Otherwise a meeting, as for `separate`.
        turns: every speaker who has a name in them is added. The default is a data directory's own `rttm`.
        meetings: those of a data directory to use.
        confirm: the automatic names in `turns` that are right. The others are not enrolled.
        model: the `fusion` model whose embedding a new file is to use.
        embedding_model: a further embedding to store, as for `diarize`.
    """
    path = Path(prints)
    audio_paths = [Path(file) for file in ([audio] if isinstance(audio, str | PathLike) else audio)]
    check_target(path, read_voiceprints, "a voiceprint file")
    settings = resolve_audio_settings({"embedding_model": str(embedding_model or "")})
    external_model = select_external_embedder(settings)
    initial = open_voiceprints(path, model)
    if external_model:
        initial = initial.with_external_model(external_model.fingerprint, external_model.dimension)
    enrolled = EnrolledSpeakers.from_voiceprints(initial)
    worker_count = JobConfig(nj).get_core_count()
    if name is not None:
        if turns is not None or meetings or confirm or not audio_paths:
            raise InputError("--name takes one or more clips of that person alone, and neither --turns nor --meeting")
        read = partial(read_clip, validate_person_name(name), enrolled, settings)
        recordings = list(parallel_map(read, audio_paths, worker_count))
    else:
        labelled = select_named_meetings(list(list_labelled_meetings(audio_paths, turns, meetings)), confirm)
        announce_commands(entry for meeting, _, _ in labelled for entry in meeting.mics.values())
        recordings = list(parallel_map(partial(read_meeting, enrolled, settings), labelled, worker_count))
    enrolments = drop_brief_speakers([enrolment for recording in recordings for enrolment in recording.enrolments])

    with lock_voiceprint_file(path):
        voiceprints = read_voiceprints(path) if has_content(path) else initial.select_enrolments([])
        if voiceprints.model_name != initial.model_name:
            raise InputError(f"{path} was replaced meanwhile; run again")
        if external_model:
            voiceprints = voiceprints.with_external_model(external_model.fingerprint, external_model.dimension)
        write_voiceprints(path, replace_enrolments(voiceprints, enrolled, recordings, enrolments))
    return sum_seconds(enrolments)


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def create_voiceprints(model: File | None = None) -> Voiceprints:
    """Return no people, with the embedding of the `fusion` model at `model`, or of the shipped one."""
    fusion_model = load_fusion_model(str(model or ""))
    return Voiceprints.from_model(fusion_model.to_model_file(), get_embedding_dims(fusion_model.embedding))


def open_voiceprints(path: Path, model: File | None) -> Voiceprints:
    """Read `path`; or, if it is new, start a file with the embedding of `model`."""
    empty = create_voiceprints(model)
    if not has_content(path):
        return replace(empty, path=str(path))
    voiceprints = read_voiceprints(path)
    if model and voiceprints.model_name not in (empty.model_name, get_stored_embedding_name(model)):
        raise InputError(f"{path} keeps the embedding that it was made with; for that of {model}, start a new file")
    return voiceprints


def get_stored_embedding_name(path: File) -> str:
    """Return the name of the embedding in a model file, which a migration may have replaced; empty if it has none."""
    model = find_model("fusion", str(path))
    return Voiceprints.from_model(model, 0).model_name if EMBEDDER in model.features else ""


def select_named_meetings(meetings: list[LabelledMeeting], confirmed_names: Sequence[str]) -> list[LabelledMeeting]:
    """Return the meetings in which someone has a name that was typed, or is among `confirmed_names`."""
    speakers = {sanitize_field(turn.speaker) for meeting in meetings for turn in meeting.turns}
    for name in confirmed_names:
        if sanitize_field(name) not in speakers:
            raise InputError(
                f"--confirm {name!r:.60}: the turns have no such name; they have {format_name_list(sorted(speakers))}"
            )
    meetings = [confirm_names(meeting, confirmed_names) for meeting in meetings]
    named_meetings = [
        meeting
        for meeting in meetings
        if any(
            turn.name_confidence is None and not PLACEHOLDER_NAME_PATTERN.fullmatch(turn.speaker)
            for turn in meeting.turns
        )
    ]
    automatic_names = collect_name_confidences(turn for meeting in meetings for turn in meeting.turns)
    unconfirmed = format_name_list(
        sorted(name for name in automatic_names if not PLACEHOLDER_NAME_PATTERN.fullmatch(name))
    )
    remedy = "confirm those that are right in the report, or with --confirm NAME"
    if not named_meetings and unconfirmed:
        raise InputError(f"every name in these turns is automatic, and none is confirmed: {unconfirmed}; {remedy}")
    if not named_meetings:
        raise InputError(
            "no speaker in these turns has a name; name them in the report, and give the RTTM that it saves"
        )
    if unconfirmed:
        log.warning("left out, since their names are automatic: %s; %s", unconfirmed, remedy)
    return named_meetings


def sum_seconds(enrolments: Sequence[Enrolment]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for enrolment in enrolments:
        totals[enrolment.name] = totals.get(enrolment.name, 0) + enrolment.seconds
    return totals


def drop_brief_speakers(enrolments: list[Enrolment]) -> list[Enrolment]:
    totals = sum_seconds(enrolments)
    brief = [f"{name} ({seconds:.1f} s)" for name, seconds in totals.items() if seconds < MIN_SPEECH_SECONDS]
    if len(brief) == len(totals):
        raise InputError(
            f"too little speech of one person alone: {format_name_list(brief)}; {MIN_SPEECH_SECONDS:g} s are needed"
        )
    if brief:
        log.warning("left out, with under %g s of speech alone: %s", MIN_SPEECH_SECONDS, format_name_list(brief))
    return [enrolment for enrolment in enrolments if enrolment.seconds and totals[enrolment.name] >= MIN_SPEECH_SECONDS]


def replace_enrolments(
    voiceprints: Voiceprints,
    enrolled: EnrolledSpeakers,
    recordings: Sequence[EnrolledRecording],
    enrolments: Sequence[Enrolment],
) -> Voiceprints:
    """Remove what was enrolled from the same speech before, and add `enrolments`."""
    is_superseded = voiceprints.find_duplicates(enrolments)
    for recording in recordings:
        is_superseded |= voiceprints.find_relabelled(recording.audio_digest, recording.turns)
    replaced_names = {voiceprints.names[owner] for owner in voiceprints.owners[is_superseded]}
    if replaced_names:
        log.warning(
            "replaced what was enrolled from the same speech before, as: %s", format_name_list(sorted(replaced_names))
        )
    voiceprints = voiceprints.select_enrolments(np.flatnonzero(~is_superseded))
    for enrolment in enrolments:
        warn_of_mismatch(voiceprints, enrolled, enrolment)
        voiceprints = voiceprints.add_enrolment(enrolment)
    return voiceprints


def warn_of_mismatch(voiceprints: Voiceprints, enrolled: EnrolledSpeakers, enrolment: Enrolment) -> None:
    owner = voiceprints.find_owner(enrolment.name)
    if owner is None or enrolment.source is None:
        return
    is_earlier = voiceprints.owners == owner
    earlier = SpeakerEmbeddings(voiceprints.vectors[is_earlier], voiceprints.seconds[is_earlier])
    person = enrolled.calibration.accumulate_statistics(earlier, np.zeros(len(earlier.seconds), np.intp), 1)
    voice = SpeakerEmbeddings(enrolment.vector[None, : voiceprints.dims], np.array([enrolment.seconds]))
    if enrolled.calibration.compute_log_ratios(voice, person).item() < MISMATCH_LOG_RATIO:
        log.warning(
            "%s: %s does not sound as before; if it is someone else, remove the person and enrol both again",
            *(enrolment.source.label, enrolment.name),
        )
