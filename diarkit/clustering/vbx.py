"""VBx: a Bayesian HMM whose states are speakers, fitted to a sequence of embeddings by variational inference.

See Landini, Profant, Diez and Burget, "Bayesian HMM clustering of x-vector sequences (VBx) in speaker diarization"
(2022), section 2. The PLDA model here is spherical, with the recording's own mean and within-speaker variance. So it
removes the channel, and suits any embedding.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from diarkit.clustering.statistics import EmbeddedSegments, estimate_variance
from diarkit.parallel.compiled import compiled
from diarkit.parallel.progress import raise_if_cancelled
from diarkit.timeline import Floats, Labels, encode_labels

ITERATION_COUNT = 25
NOMINAL_DIMS = 128  # each stream is scaled as if its noise were spread over so many dimensions
REFERENCE_SECONDS = 100  # of speech, at which F_B is `regularization`
MIN_SPEAKER_OCCUPANCY = 0.05  # in segments


class VbxConfig(NamedTuple):
    acoustic_scale: float  # F_A: the dimensions, and successive seconds, are not independent
    regularization: float  # F_B: the higher, the fewer speakers
    duration_exponent: float  # F_B grows with the speech, since a speaker's errors do not average out
    switch_probability: float  # 1 - P_loop, between contiguous segments
    gap_seconds: float  # a pause of this length divides P_loop by e
    spatial_weight: float  # of the spatial features, relative to the voice

    @classmethod
    def from_constants(cls, constants: Mapping[str, float]) -> "VbxConfig":
        return cls(*(constants[f"vbx_{name}"] for name in cls._fields))


def refine_with_vbx(embedded: EmbeddedSegments, labels: Labels, config: VbxConfig) -> Labels:
    """Refine the initial `labels` of the segments. Clusters that the data do not need are dropped."""
    seconds = embedded.segments.durations
    streams = [(embedded.voice, 1.0), *([(embedded.spatial, config.spatial_weight)] if embedded.has_spatial else [])]
    vectors = np.hstack(
        [
            (stream - np.average(stream, axis=0, weights=seconds))
            * np.sqrt(weight * NOMINAL_DIMS / estimate_variance(stream, seconds, labels))
            for stream, weight in streams
        ]
    )
    dims = NOMINAL_DIMS * sum(weight for _, weight in streams)
    regularization = config.regularization * (seconds.sum() / REFERENCE_SECONDS) ** config.duration_exponent
    ratio = config.acoustic_scale / regularization
    loop_probabilities = (1 - config.switch_probability) * np.exp(-embedded.segments.gaps / config.gap_seconds)
    gamma: Floats = np.eye(labels.max() + 1)[labels]
    for _ in range(ITERATION_COUNT):
        raise_if_cancelled()
        gamma = gamma[:, gamma.sum(axis=0) > MIN_SPEAKER_OCCUPANCY]
        variances = 1 / (1 + ratio * (seconds @ gamma))  # the posterior q(y) of each speaker
        means = ratio * variances[:, None] * ((gamma.T * seconds) @ vectors)
        expected_log_likelihoods = vectors @ means.T - (dims * variances + np.square(means).sum(axis=1)) / 2
        scores = config.acoustic_scale * seconds[:, None] * expected_log_likelihoods
        likelihoods = np.exp(scores - scores.max(axis=1, keepdims=True)) + 1e-30
        gamma = run_forward_backward(likelihoods, gamma.mean(axis=0), loop_probabilities)
    return encode_labels(gamma.argmax(axis=1))


@compiled()
def run_forward_backward(likelihoods: Floats, priors: Floats, loop_probabilities: Floats) -> Floats:
    """Return (steps, states) posteriors. At each step the state stays with its loop probability, or is drawn anew."""
    step_count, state_count = likelihoods.shape
    gamma = np.empty((step_count, state_count))
    forward = priors.copy()
    for step in range(step_count):
        loop = loop_probabilities[step]
        for state in range(state_count):
            forward[state] = likelihoods[step, state] * (loop * forward[state] + (1 - loop) * priors[state])
        total = forward.sum()
        for state in range(state_count):
            forward[state] /= total
            gamma[step, state] = forward[state]
    backward = np.ones(state_count)
    for step in range(step_count - 1, -1, -1):
        loop = loop_probabilities[step]
        total = 0.0
        redraw_likelihood = 0.0
        for state in range(state_count):
            gamma[step, state] *= backward[state]
            total += gamma[step, state]
            redraw_likelihood += priors[state] * likelihoods[step, state] * backward[state]
        for state in range(state_count):
            gamma[step, state] /= total
            backward[state] = loop * likelihoods[step, state] * backward[state] / redraw_likelihood + 1 - loop
    return gamma
