"""Score fusion of the built-in embedding with an external one, that of `--embedding-model`.

A fused vector is the built-in embedding followed by the external one, each of unit length. The external model is not
known in advance, so its cosines are measured from a baseline: the median between people who are known to differ.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from diarkit.features.transforms import l2_normalize
from diarkit.identification.scores import Calibration, PersonStatistics, SpeakerEmbeddings
from diarkit.timeline import Floats, Labels

EXTERNAL_IDENTITY = "external_identity"  # the section of a model's constants
MAX_BASELINE = 0.75  # above which a model hardly separates people, and is not used; CAM++ has 0.5 to 0.6


@dataclass(frozen=True)
class FusedCalibration:
    """The methods of `Calibration`, for fused vectors whose first `dims` values are those of `builtin`."""

    builtin: Calibration
    dims: int
    constants: Mapping[str, float]
    baseline: float = 0.0

    @property
    def min_log_ratio(self) -> float:
        return self.builtin.min_log_ratio

    def split_voices(self, voices: SpeakerEmbeddings) -> tuple[SpeakerEmbeddings, SpeakerEmbeddings]:
        builtin_vectors, external_vectors = np.hsplit(voices.vectors, [self.dims])
        return SpeakerEmbeddings(builtin_vectors, voices.seconds), SpeakerEmbeddings(external_vectors, voices.seconds)

    def estimate_baseline(self, groups: Iterable[SpeakerEmbeddings]) -> "FusedCalibration | None":
        """Return a copy with the baseline of these `groups` of different people; or None if they give no usable one."""
        pair_cosines = [np.zeros(0)]
        for group in groups:
            vectors = self.split_voices(group)[1].vectors
            vectors = vectors[vectors.any(axis=1)]
            pair_cosines.append((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)])
        cosines = np.concatenate(pair_cosines)
        baseline = float(np.median(cosines)) if len(cosines) else 1
        return replace(self, baseline=max(baseline, 0)) if baseline <= MAX_BASELINE else None

    def remove_room_dims(self, voices: SpeakerEmbeddings) -> SpeakerEmbeddings:
        builtin_voices, external_voices = self.split_voices(voices)
        vectors = np.hstack([self.builtin.remove_room_dims(builtin_voices).vectors, external_voices.vectors])
        return SpeakerEmbeddings(vectors, voices.seconds)

    def compute_precisions(self, seconds: Floats) -> Floats:
        return self.builtin.compute_precisions(seconds)

    def accumulate_statistics(self, voices: SpeakerEmbeddings, owners: Labels, person_count: int) -> PersonStatistics:
        builtin_voices, external_voices = self.split_voices(voices)
        people = self.builtin.accumulate_statistics(builtin_voices, owners, person_count)
        external_sums = (
            self.builtin._replace(room_dims=0).accumulate_statistics(external_voices, owners, person_count).sums
        )
        return PersonStatistics(np.hstack([people.sums, external_sums]), people.precisions)

    def compute_external_ratios(self, voices: SpeakerEmbeddings, people: PersonStatistics) -> Floats:
        """Return the (speakers, people) log likelihood ratios of the external embedding alone."""
        cosines = voices.vectors[:, self.dims :] @ l2_normalize(people.sums[:, self.dims :]).T
        speaker_reliabilities = self.builtin.compute_reliabilities(self.compute_precisions(voices.seconds))
        expected = np.outer(speaker_reliabilities, self.builtin.compute_reliabilities(people.precisions))
        scores = (cosines - self.baseline) / (1 - self.baseline)
        return self.constants["scale"] * expected * (scores - self.constants["threshold"] * expected)

    def compute_log_ratios(self, voices: SpeakerEmbeddings, people: PersonStatistics) -> Floats:
        """Return the mean of the two log ratios, since they are of the same speech and so far from independent.

        A person who has no external embedding is scored by the built-in one alone.
        """
        builtin_sums, external_sums = np.hsplit(people.sums, [self.dims])
        builtin_people = PersonStatistics(builtin_sums, people.precisions)
        builtin_ratios = self.builtin.compute_log_ratios(self.split_voices(voices)[0], builtin_people)
        mean_ratios = (builtin_ratios + self.compute_external_ratios(voices, people)) / 2
        return np.where(external_sums.any(axis=1), mean_ratios, builtin_ratios)
