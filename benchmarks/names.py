"""Measure the figures of docs/names.md on real meetings: names after enrolling from one meeting, and linking."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from accuracy import Condition, read_recordings
from typer import Argument, Option

import diarkit
from diarkit.api.enrol import create_voiceprints
from diarkit.config import Bounds, Settings
from diarkit.embedding.pretrained import load_embedder
from diarkit.identification.enrolled_speakers import MIN_NAME_POSTERIOR, EnrolledSpeakers
from diarkit.identification.linking import link_speakers
from diarkit.identification.scores import MIN_SPEECH_SECONDS, SpeakerEmbeddings, assign_one_to_one
from diarkit.identification.voiceprints import Enrolment, Voiceprints
from diarkit.parallel.pool import parallel_map
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.dispatch import run_system
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.pipelines.naming import embed_labelled_speakers
from diarkit.stages.recordings import resolve_audio_settings
from diarkit.timeline import Floats, Region, Turn, turns_to_activity

ENROLLED_COUNTS = 5, 120
HIGH_PROBABILITY = 0.9


class EmbeddedMeeting(NamedTuple):
    id: str
    reference: list[Turn]
    uem: list[Region]
    people: list[str]
    enrolments: list[Enrolment]  # from the reference
    hypothesis: list[Turn]
    speakers: list[str]
    voices: SpeakerEmbeddings  # of the speakers
    overlaps: Floats  # (speakers, people): their common frames, outside overlapped speech
    frame_counts: Floats  # (people,), outside overlapped speech


def embed_meeting(settings: Settings, is_diarized: bool, is_telephone: bool, rttm_path: Path) -> EmbeddedMeeting:
    """Diarize with the built-in embedding. Unless `is_diarized`, the reference stands for the hypothesis."""
    ((audio, reference, uem),) = read_recordings(rttm_path, Condition(False, is_telephone, 0))
    meeting = FrontEnd(MeetingInput(lambda: audio, uem), Settings.from_options({}))
    people = sorted({turn.speaker for turn in reference})
    with limit_threads():
        hypothesis = list(run_system(meeting, Bounds())) if is_diarized else reference
        speakers = sorted({turn.speaker for turn in hypothesis})
        meeting = FrontEnd(replace(meeting.input, streams=meeting.cache.get_computed_streams()), settings)
        voices = embed_labelled_speakers(meeting, hypothesis, speakers)
        reference_voices = (
            embed_labelled_speakers(meeting, reference, people) if is_diarized and not is_telephone else voices
        )
    rows = [] if is_telephone else zip(people, *reference_voices, strict=True)
    enrolments = [Enrolment(*row, None) for row in rows if row[2] >= MIN_SPEECH_SECONDS]
    activity = turns_to_activity(reference, people, meeting.frames)
    activity &= activity.sum(axis=1, keepdims=True) == 1
    overlaps = turns_to_activity(hypothesis, speakers, meeting.frames).T.astype(np.float32) @ activity
    return EmbeddedMeeting(
        rttm_path.stem, reference, uem, people, enrolments, hypothesis, speakers, voices, overlaps, activity.sum(axis=0)
    )


def enrol_people(
    empty_voiceprints: Voiceprints, enrolments: Sequence[Enrolment], enrolled_count: int
) -> EnrolledSpeakers:
    """Enrol the first `size` people, from one recording each."""
    voiceprints = empty_voiceprints
    for enrolment in enrolments:
        if len(voiceprints.names) < enrolled_count and enrolment.name not in voiceprints.names:
            voiceprints = voiceprints.add_enrolment(enrolment)
    return EnrolledSpeakers.from_voiceprints(voiceprints)


def count_names(enrolled: EnrolledSpeakers, meeting: EmbeddedMeeting, dims: int) -> Counter[str]:
    """Name the speakers of `meeting` from the first `dims` values of their vectors."""
    probabilities = enrolled.compute_posteriors(
        SpeakerEmbeddings(meeting.voices.vectors[:, :dims], meeting.voices.seconds)
    )
    is_enrolled = np.isin(meeting.people, enrolled.names)
    counts = Counter(speakers=len(meeting.speakers), frames=int(meeting.frame_counts[is_enrolled].sum()))
    counts["attainable_frames"] = int(meeting.overlaps.max(axis=0)[is_enrolled].sum())
    for speaker, person in enumerate(assign_one_to_one(probabilities, MIN_NAME_POSTERIOR)):
        if person >= 0:
            is_person = np.equal(meeting.people, enrolled.names[person])
            is_correct = bool(is_person[meeting.overlaps[speaker].argmax()])
            is_probable = bool(probabilities[speaker, person] >= HIGH_PROBABILITY)
            counts["named_frames"] += int(meeting.overlaps[speaker, is_person].sum())
            counts.update(wrong=not is_correct, probable=is_probable, probable_right=is_probable and is_correct)
    return counts


def measure_naming(
    empty_voiceprints: Voiceprints,
    dims: int,
    enrolled_count: int,
    conditions: dict[str, list[EmbeddedMeeting]],
    others: Sequence[Enrolment],
) -> Iterator[str]:
    """Enrol from each meeting of the first condition in turn, and name the speakers of all other meetings."""
    enrolment_meetings = next(iter(conditions.values()))
    totals: dict[str, Counter[str]] = {name: Counter() for name in [*conditions, "one of the team not enrolled"]}
    rng = np.random.default_rng(0)
    for source in enrolment_meetings:
        fillers = [others[index] for index in rng.permutation(len(others))]
        enrolled = enrol_people(empty_voiceprints, [*source.enrolments, *fillers], enrolled_count)
        for name, meetings in conditions.items():
            for meeting in meetings:
                if (
                    set(enrolled.names).difference(source.people).intersection(meeting.people)
                ):  # they are to be strangers
                    absent_fillers = [filler for filler in fillers if filler.name not in meeting.people]
                    totals[name].update(
                        count_names(
                            enrol_people(empty_voiceprints, [*source.enrolments, *absent_fillers], enrolled_count),
                            meeting,
                            dims,
                        )
                    )
                elif not meeting.id.startswith(source.id):
                    totals[name].update(count_names(enrolled, meeting, dims))
        for absent in source.people:
            enrolled = enrol_people(
                empty_voiceprints,
                [enrolment for enrolment in [*source.enrolments, *fillers] if enrolment.name != absent],
                enrolled_count,
            )
            for meeting in enrolment_meetings:
                if meeting is not source and absent in meeting.people:
                    totals["one of the team not enrolled"].update(count_names(enrolled, meeting, dims))
    for name, total in totals.items():
        named, attainable = (
            100 * total[key] / max(total["frames"], 1) for key in ("named_frames", "attainable_frames")
        )
        yield (
            f"{enrolled_count} enrolled, {name}: {named:.1f}% named of {attainable:.1f}% attainable; "
            f"{total['wrong']} of {total['speakers']} speakers wrong; "
            f"{total['probable_right']} of {total['probable']} right at 0.9"
        )


def measure_linking(enrolled: EnrolledSpeakers, dims: int, meetings: Sequence[EmbeddedMeeting]) -> str:
    voices = [SpeakerEmbeddings(meeting.voices.vectors[:, :dims], meeting.voices.seconds) for meeting in meetings]
    people = link_speakers(voices, enrolled.fused_calibration).people
    linked = {
        meeting.id: [
            turn._replace(speaker=str(labels[meeting.speakers.index(turn.speaker)])) for turn in meeting.hypothesis
        ]
        for meeting, labels in zip(meetings, people, strict=True)
    }
    reference = {meeting.id: meeting.reference for meeting in meetings}
    uem = {meeting.id: meeting.uem for meeting in meetings}
    separate, joint = (diarkit.score(reference, linked, uem=uem, linked=flag).overall.der for flag in (False, True))
    return f"link: DER {separate:.1f} with a mapping for each meeting, and {joint:.1f} with one"


def main(
    dev: Annotated[Path, Argument(help="A set as for `accuracy`, whose speakers' ids hold across its meetings.")],
    others: Annotated[Path, Argument(help="A set of other people, used as extra enrolments and as impostors.")],
    team: Annotated[list[str], Option(help="How the ids start on which names are reported; may be repeated.")],
    other_microphone: Annotated[Path | None, Option(help="A set with some of the same people.")] = None,
    unseen: Annotated[Path | None, Option(help="Lists the meetings of OTHERS that the embedding has not seen.")] = None,
    embedding_model: Annotated[str, Option(help="Also report with this embedding.")] = "",
    nj: Annotated[int, Option(min=1, help="Recordings at a time.")] = 1,
) -> None:
    """Shares of speech are outside overlap. DER has no collar, and overlap is scored."""
    settings = resolve_audio_settings({"embedding_model": embedding_model})

    def embed_set(
        directory: Path, prefixes: Sequence[str], is_diarized: bool = True, is_telephone: bool = False
    ) -> list[EmbeddedMeeting]:
        paths = sorted(path for path in directory.glob("*.rttm") if path.name.startswith(tuple(prefixes)))
        return list(parallel_map(partial(embed_meeting, settings, is_diarized, is_telephone), paths, nj))

    dev_meetings = embed_set(dev, [""])
    dev_people = {person for meeting in dev_meetings for person in meeting.people}
    strangers = [
        meeting for meeting in embed_set(others, [""], is_diarized=False) if dev_people.isdisjoint(meeting.people)
    ]
    unseen_ids = unseen.read_text().split() if unseen else []
    conditions = {
        "same microphone": [meeting for meeting in dev_meetings if meeting.id.startswith(tuple(team))],
        "other microphone": embed_set(other_microphone, team) if other_microphone else [],
        "telephone": embed_set(dev, team, is_telephone=True),
        "strangers, trained on": [meeting for meeting in strangers if meeting.id not in unseen_ids],
        "strangers, unseen": [meeting for meeting in strangers if meeting.id in unseen_ids],
    }
    empty_voiceprints = create_voiceprints()
    variants = {"builtin": empty_voiceprints.dims}
    if settings.embeddings.is_external:
        embedder = load_embedder(settings.embeddings.embedding_model)
        empty_voiceprints = empty_voiceprints.with_external_model(embedder.fingerprint, embedder.dimension)
        variants[embedder.model_id] = empty_voiceprints.dims + embedder.dimension
    fillers = [enrolment for meeting in strangers for enrolment in meeting.enrolments]
    for variant, dims in variants.items():
        lines = [
            line
            for enrolled_count in ENROLLED_COUNTS
            for line in measure_naming(empty_voiceprints, dims, enrolled_count, conditions, fillers)
        ]
        print(
            variant,
            *lines,
            measure_linking(EnrolledSpeakers.from_voiceprints(empty_voiceprints), dims, dev_meetings),
            sep="\n  ",
            flush=True,
        )
