"""The people of a voiceprint file, with the network and the calibration that recognise them."""

from dataclasses import dataclass

import numpy as np

from diarkit.features.transforms import l2_normalize
from diarkit.formats.model_file import EMBEDDER
from diarkit.identification.score_fusion import EXTERNAL_IDENTITY, FusedCalibration
from diarkit.identification.scores import (
    MIN_SPEECH_SECONDS,
    Calibration,
    PersonStatistics,
    SpeakerEmbeddings,
    compute_identity_posteriors,
)
from diarkit.identification.voiceprints import Voiceprints
from diarkit.models.frame_network import FrameNetwork
from diarkit.models.fusion_model import load_fusion_model, load_network
from diarkit.timeline import Floats

UNKNOWN_SPEAKER_PRIOR = 0.5  # of a speaker who is not in the file; the rest is shared evenly by those who are
MIN_NAME_POSTERIOR = 0.8  # above 0.5, since a wrong name is worse than none


@dataclass(frozen=True)
class EnrolledSpeakers:
    names: list[str]
    people: PersonStatistics  # of fused vectors
    network: FrameNetwork  # that made their voiceprints, and so must embed whoever is compared with them
    fused_calibration: FusedCalibration
    external_model: str  # the fingerprint of their external embedding; empty if they have none

    @classmethod
    def from_voiceprints(cls, voiceprints: Voiceprints) -> "EnrolledSpeakers":
        network = load_network(voiceprints.model, EMBEDDER)
        builtin = Calibration.from_constants(voiceprints.model.constants[EMBEDDER])
        calibration = FusedCalibration(builtin, voiceprints.dims, load_fusion_model().constants[EXTERNAL_IDENTITY])
        voices = SpeakerEmbeddings(np.hstack([voiceprints.vectors, voiceprints.external_vectors]), voiceprints.seconds)
        people = calibration.accumulate_statistics(voices, voiceprints.owners, len(voiceprints.names))
        return cls(voiceprints.names, people, network, calibration, voiceprints.external_model)

    @property
    def calibration(self) -> Calibration:
        return self.fused_calibration.builtin

    def compute_posteriors(self, voices: SpeakerEmbeddings, trial_count: int = 1) -> Floats:
        """Return (speakers, people) posteriors. The more people a file holds, the more evidence each name needs.

        `trial_count` is how often the caller tests one speaker, for Bonferroni's correction of the minimum log ratio.
        """
        fused = self.fused_calibration
        sums, precisions = self.people
        builtin_sums, external_sums = np.hsplit(sums, [fused.dims])
        enrolled = SpeakerEmbeddings(np.hstack([builtin_sums, l2_normalize(external_sums)]), precisions)
        adapted = fused.estimate_baseline([voices, enrolled]) if voices.vectors.shape[1] > fused.dims else None
        if adapted:
            log_ratios = adapted.compute_log_ratios(voices, self.people)
        else:
            log_ratios = fused.builtin.compute_log_ratios(
                fused.split_voices(voices)[0], PersonStatistics(builtin_sums, precisions)
            )
        min_log_ratio = fused.min_log_ratio + np.log(trial_count)
        person_prior = (1 - UNKNOWN_SPEAKER_PRIOR) / max(len(self.names), 1)
        probabilities = compute_identity_posteriors(log_ratios, person_prior, UNKNOWN_SPEAKER_PRIOR, min_log_ratio)
        return probabilities * (voices.seconds >= MIN_SPEECH_SECONDS)[:, None]

    def uses_network(self, network: FrameNetwork) -> bool:
        """Return whether `network` has the weights of the one that made the voiceprints."""
        return network.model_id == self.network.model_id
