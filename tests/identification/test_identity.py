"""The scores and the linking, on planted embeddings."""

import numpy as np
import pytest

from diarkit.features.transforms import l2_normalize
from diarkit.identification.linking import link_speakers
from diarkit.identification.score_fusion import FusedCalibration
from diarkit.identification.scores import Calibration, SpeakerEmbeddings, assign_one_to_one, compute_identity_posteriors

CALIBRATION = Calibration(
    session=0.25, shared=0.08, duration=0.8, scale=40, threshold=0.6, room_slope=0.3, bend=0, room_dims=0
)
PERSON_VECTORS = l2_normalize(np.random.default_rng(0).standard_normal((300, 128)).astype(np.float32))


def plant_embeddings(people, seconds, rng, room=0):
    noise = l2_normalize(rng.standard_normal((len(people), 128))) * np.sqrt(0.25 + 0.8 / seconds)
    return SpeakerEmbeddings(
        l2_normalize(PERSON_VECTORS[people] + noise + room).astype(np.float32), np.full(len(people), float(seconds))
    )


def score_trials(enrolled, speakers, owners=None):
    owners = np.arange(len(enrolled.seconds)) if owners is None else np.array(owners)
    return CALIBRATION.compute_log_ratios(
        speakers, CALIBRATION.accumulate_statistics(enrolled, owners, owners.max() + 1)
    )


def test_log_ratio_magnitude_grows_with_speech_and_recordings():
    rng = np.random.default_rng(0)
    short, long = (
        score_trials(plant_embeddings([0], 60, rng), plant_embeddings([0, 1], seconds, rng))[:, 0]
        for seconds in (1, 60)
    )
    assert long[0] > short[0] > 0 > short[1] > long[1]
    assert score_trials(plant_embeddings([0] * 4, 60, rng), plant_embeddings([0, 1], 60, rng), [0] * 4)[0, 0] > long[0]


def test_shared_room_lowers_impostor_log_ratios():
    rng = np.random.default_rng(0)
    enrolled = plant_embeddings([0], 60, rng, PERSON_VECTORS[9])
    speakers = plant_embeddings([1, 2, 3, 4], 60, rng, PERSON_VECTORS[9])
    person = CALIBRATION.accumulate_statistics(enrolled, np.zeros(1, int), 1)
    assert (
        CALIBRATION.compute_log_ratios(speakers, person)
        < CALIBRATION.compute_log_ratios(speakers, person, is_one_meeting=False) - 1
    ).all()


def test_posterior_falls_with_more_people_and_assignment_is_one_to_one():
    few, many = (
        compute_identity_posteriors(np.r_[5.0, np.full(count - 1, -20)][None], 0.5 / count, 0.5)[0, 0]
        for count in (5, 500)
    )
    assert few == pytest.approx(0.967, abs=0.001) and many == pytest.approx(0.229, abs=0.001)
    assert assign_one_to_one(np.array([[0.9, 0], [0.99, 0], [0, 0.7]]), 0.8).tolist() == [-1, 0, -1]


def test_linking_recovers_planted_people_and_never_joins_two_of_one_meeting():
    rng = np.random.default_rng(0)
    attendee_lists = [rng.choice(300, 4, replace=False) for _ in range(200)]
    labels = link_speakers(
        [*(plant_embeddings(attendees, 30, rng) for attendees in attendee_lists), plant_embeddings([0, 0], 30, rng)],
        CALIBRATION,
    ).people
    pairs = set(zip(np.concatenate(attendee_lists), np.concatenate(labels[:-1]), strict=True))
    assert len(pairs) == len({person for person, _ in pairs}) == len({label for _, label in pairs})
    assert labels[-1][0] != labels[-1][1]


def test_named_speakers_keep_their_person_whatever_their_voices():
    rng = np.random.default_rng(0)
    meetings = [plant_embeddings(attendees, 30, rng) for attendees in ([0, 1], [0, 2], [1, 2], [4, 3])]
    named = [np.array(people) for people in ([0, 1], [2, -1], [-1, -1], [-1, 0])]
    labels = [people.tolist() for people in link_speakers(meetings, CALIBRATION, named).people]
    assert labels[:3] == [[0, 1], [2, labels[1][1]], [1, labels[1][1]]] and labels[1][1] > 2
    assert labels[3][1] == 0 and labels[3][0] > 2


def test_log_ratio_under_the_minimum_gives_no_probability():
    assert compute_identity_posteriors(np.array([[5.0], [7.0]]), 0.5, 0.5, 6)[:, 0] == pytest.approx(
        [0, 0.999], abs=0.001
    )


@pytest.mark.parametrize(("offset", "person_count"), [(0, 4), (1, 4), (9, 2)])
def test_external_embedding_separates_similar_voices_unless_its_baseline_is_too_high(offset, person_count):
    rng = np.random.default_rng(1)
    meetings = []
    for attendees in [0, 1], [2, 3], [0, 1]:
        builtin = plant_embeddings([0, 1], 30, rng)
        external = l2_normalize(plant_embeddings(attendees, 30, rng).vectors + offset * PERSON_VECTORS[9])
        meetings.append(SpeakerEmbeddings(np.hstack([builtin.vectors, external]), builtin.seconds))
    labels = link_speakers(meetings, FusedCalibration(CALIBRATION, 128, {"scale": 50, "threshold": 0.5})).people
    assert len(set(np.concatenate(labels))) == person_count and labels[0].tolist() == labels[2].tolist()
