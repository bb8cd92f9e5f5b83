"""Likelihood ratios between the speakers of a meeting and enrolled people.

A speaker's embedding is their own direction plus noise, whose variance is u = session + duration / t for t seconds of
speech: the first term is the room, the microphone and the day. That is a spherical PLDA model. Two embeddings of one
person then have the expected cosine a = 1 / sqrt((1 + u1)(1 + u2)), and a cosine c has the log likelihood ratio

    scale * a^2 * (c / a - threshold - room_slope * r),

where r says how much the meeting's other speakers resemble the person too, as they do if they share a room.
Impostors very seldom score high, so the excess of the ratio over `KNEE_LOG_RATIO` is also added squared, times `bend`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from diarkit.features.transforms import l2_normalize
from diarkit.timeline import Floats, Labels

KNEE_LOG_RATIO = 3.0
MIN_SPEECH_SECONDS = 3.0  # without overlap; the calibration covers nothing shorter


class SpeakerEmbeddings(NamedTuple):
    """An embedding of each speaker, from one recording each."""

    vectors: Floats  # (speakers, dims), of unit length
    seconds: Floats  # (speakers,), of non-overlapped speech


class PersonStatistics(NamedTuple):
    """Sums over each person's recordings, weighted by their precision."""

    sums: Floats  # (people, dims)
    precisions: Floats  # (people,)


class Calibration(NamedTuple):
    """The constants of the model above. They belong to an embedding network, and are stored beside it."""

    session: float
    shared: float  # the part of that variance which more recordings do not remove
    duration: float
    scale: float
    threshold: float
    room_slope: float
    bend: float
    room_dims: float  # so many of the embedding's first values follow the room more than the voice, and are left out
    min_log_ratio: float = 0.0  # which 1 in 10,000 impostor pairs reaches; files of 0.3.0 have none

    @classmethod
    def from_constants(cls, constants: Mapping[str, float]) -> "Calibration":
        return cls(**{name: constants[f"identity_{name}"] for name in cls._fields if f"identity_{name}" in constants})

    def remove_room_dims(self, voices: SpeakerEmbeddings) -> SpeakerEmbeddings:
        is_kept = np.arange(voices.vectors.shape[1]) >= self.room_dims
        return SpeakerEmbeddings(l2_normalize(voices.vectors * is_kept), voices.seconds)

    def compute_precisions(self, seconds: Floats) -> Floats:
        """Return the inverse variance of an embedding of `seconds` of speech, without the shared part."""
        return seconds / ((self.session - self.shared) * seconds + self.duration)

    def compute_reliabilities(self, precisions: Floats) -> Floats:
        """Return the expected cosine of each embedding with its person's true direction."""
        return np.sqrt(precisions / (1 + (1 + self.shared) * precisions)).clip(1e-3)

    def accumulate_statistics(self, voices: SpeakerEmbeddings, owners: Labels, person_count: int) -> PersonStatistics:
        """Sum `voices` by person. `owners` has the index of each row's person."""
        weights = self.compute_precisions(voices.seconds)
        sums = np.zeros((person_count, voices.vectors.shape[1]), np.float32)
        np.add.at(sums, owners, weights[:, None] * self.remove_room_dims(voices).vectors)
        return PersonStatistics(sums, np.bincount(owners, weights, person_count).astype(np.float32))

    def compute_log_ratios(
        self, voices: SpeakerEmbeddings, people: PersonStatistics, is_one_meeting: bool = True
    ) -> Floats:
        """Return (speakers, people) log likelihood ratios. The room term applies if `voices` are of one meeting."""
        speaker_reliabilities = self.compute_reliabilities(self.compute_precisions(voices.seconds))
        expected_cosines = np.outer(speaker_reliabilities, self.compute_reliabilities(people.precisions))
        norms = np.sqrt(np.einsum("pd,pd->p", people.sums, people.sums)) + 1e-9
        cosines = self.remove_room_dims(voices).vectors @ people.sums.T / norms / expected_cosines
        room_similarity = _estimate_room_similarity(cosines, speaker_reliabilities**2) if is_one_meeting else 0
        log_ratios = self.scale * expected_cosines**2 * (cosines - self.threshold - self.room_slope * room_similarity)
        return log_ratios + self.bend * np.maximum(log_ratios - KNEE_LOG_RATIO, 0) ** 2


def _estimate_room_similarity(cosines: Floats, speaker_weights: Floats) -> Floats:
    """Return (people,): the mean cosine with all speakers but the nearest, shrunk towards 0 where those are few."""
    weights = speaker_weights[:, None] * (np.arange(len(cosines))[:, None] != cosines.argmax(axis=0))
    return (weights * cosines).sum(axis=0) / (weights.sum(axis=0) + 1)


def compute_identity_posteriors(
    log_ratios: Floats, person_priors: Floats | float, unknown_prior: float, min_log_ratio: float = -np.inf
) -> Floats:
    """Return (speakers, people) posteriors by Bayes' rule. 1 minus a row's sum is that of an unknown speaker.

    A posterior is 0 for a log ratio under `min_log_ratio`, which the rare impostor with a similar voice reaches.
    """
    joint = np.exp(log_ratios.clip(max=80)) * person_priors
    return (log_ratios >= min_log_ratio) * joint / (joint.sum(axis=1, keepdims=True) + unknown_prior)


def assign_one_to_one(posteriors: Floats, min_posterior: float) -> Labels:
    """Return the person of each speaker, or -1, greedily from the highest of the (speakers, people) `posteriors`.

    No person is assigned twice, and none with a posterior under `min_posterior`.
    """
    assignments = np.full(len(posteriors), -1)
    speakers, people = np.nonzero(posteriors >= min_posterior)
    for index in np.argsort(-posteriors[speakers, people], kind="stable"):
        if assignments[speakers[index]] < 0 and people[index] not in assignments:
            assignments[speakers[index]] = people[index]
    return assignments
