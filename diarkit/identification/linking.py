"""One label for each person over many meetings, with nobody enrolled.

The meetings are taken one at a time, and their speakers are recognised among the people of all the others. A speaker
who matches nobody becomes a new person. Later passes correct the first, which began with few people. This is iterated
conditional modes on a Chinese restaurant process, whose prior favours people who occur in many meetings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from diarkit.identification.enrolled_speakers import MIN_NAME_POSTERIOR
from diarkit.identification.score_fusion import FusedCalibration
from diarkit.identification.scores import (
    MIN_SPEECH_SECONDS,
    Calibration,
    PersonStatistics,
    SpeakerEmbeddings,
    assign_one_to_one,
    compute_identity_posteriors,
)
from diarkit.timeline import Floats, Labels

PASS_COUNT = 3
NEW_PERSON_PRIOR = 0.3  # of a speaker who is in no other meeting
SHORTLIST_SIZE = 32  # people who are scored in full for each speaker


class Links(NamedTuple):
    """Each list has an array for each meeting, with a value for each of its speakers."""

    people: list[Labels]
    probabilities: list[Floats]  # that the speaker is that person; 0 for one who was named or is a new person


def link_speakers(
    meetings: Sequence[SpeakerEmbeddings], calibration: Calibration | FusedCalibration, named: Sequence[Labels] = ()
) -> Links:
    """Find the person of each speaker. Two speakers of one meeting are never one person.

    `named` has, for each meeting, the person that each speaker is known to be, numbered from 0, or -1. Those speakers
    stay that person, and another speaker joins them only with the probability that a name needs.
    """
    if isinstance(calibration, FusedCalibration):
        adapted = calibration.estimate_baseline(meetings)
        if adapted is None:
            meetings = [calibration.split_voices(voices)[0] for voices in meetings]
        calibration = adapted or calibration.builtin
    named = named or [np.full(len(voices.seconds), -1) for voices in meetings]
    named_count = max(int(people.max(initial=-1)) for people in named) + 1
    meetings = list(map(calibration.remove_room_dims, meetings))
    speaker_count = sum(len(voices.seconds) for voices in meetings)
    dims = max(voices.vectors.shape[1] for voices in meetings)
    # The statistics of each person. There are never more people than speakers.
    sums, directions = np.zeros((2, speaker_count, dims), np.float32)
    precisions = np.zeros(speaker_count)
    meeting_counts = np.zeros(speaker_count, np.intp)
    person_count = named_count
    unused_people: list[int] = []  # indices below `person_count` that no speaker has any longer
    labels = [np.zeros(0, np.intp) for _ in meetings]
    link_probabilities: list[Floats] = [np.zeros(0) for _ in meetings]

    def update_statistics(index: int, sign: int) -> None:
        """Add the speakers of the meeting `index` to their people, or subtract them if `sign` is -1."""
        people = labels[index]
        weights = sign * calibration.compute_precisions(meetings[index].seconds)
        meeting_counts[people] += sign
        is_present = meeting_counts[people] > 0
        sums[people] = (sums[people] + weights[:, None] * meetings[index].vectors) * is_present[:, None]
        precisions[people] = (precisions[people] + weights) * is_present
        directions[people] = sums[people] / (np.linalg.norm(sums[people], axis=1, keepdims=True) + 1e-9)

    for index, voices in list(enumerate(meetings)) * PASS_COUNT:
        if not len(voices.seconds):
            continue
        if len(labels[index]):
            update_statistics(index, -1)
            unused_people += [
                person for person in labels[index].tolist() if not meeting_counts[person] and person >= named_count
            ]
        candidates = np.arange(person_count)
        if person_count > SHORTLIST_SIZE:
            cosines = voices.vectors @ directions[:person_count].T
            candidates = np.unique(np.argpartition(-cosines, SHORTLIST_SIZE)[:, :SHORTLIST_SIZE])
        log_ratios = calibration.compute_log_ratios(voices, PersonStatistics(sums[candidates], precisions[candidates]))
        priors = (1 - NEW_PERSON_PRIOR) * meeting_counts[candidates] / max(meeting_counts[:person_count].sum(), 1)
        probabilities = compute_identity_posteriors(log_ratios, priors, NEW_PERSON_PRIOR, calibration.min_log_ratio)
        is_named = named[index] >= 0
        probabilities[is_named | (voices.seconds < MIN_SPEECH_SECONDS)] = 0
        probabilities[:, np.isin(candidates, named[index])] = 0
        probabilities[(candidates < named_count) & (probabilities < MIN_NAME_POSTERIOR)] = 0
        columns = assign_one_to_one(probabilities, 0.5)
        labels[index] = np.where(is_named, named[index], np.append(candidates, -1)[columns])
        link_probabilities[index] = np.pad(probabilities, ((0, 0), (0, 1)))[np.arange(len(columns)), columns]
        for speaker in np.flatnonzero(labels[index] < 0):
            if unused_people:
                labels[index][speaker] = unused_people.pop()
            else:
                labels[index][speaker] = person_count
                person_count += 1
        update_statistics(index, 1)
    return Links(labels, link_probabilities)
