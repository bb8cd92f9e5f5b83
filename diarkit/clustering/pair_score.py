"""The calibrated score: the log odds that two clusters are one speaker, by logistic regression.

The mean embedding of t seconds is a speaker's direction plus noise. As in PLDA with spherical covariances, the share of
the speaker in its variance is the reliability t / (t + NOISE_SECONDS). So the voice counts in proportion to the
reliability of a pair, and the evidence saturates in a long meeting. The spatial features are a second stream.
"""

from collections.abc import Mapping

import numpy as np

from diarkit.clustering.statistics import ClusterStatistics
from diarkit.features.transforms import l2_normalize
from diarkit.timeline import Floats

NOISE_SECONDS = 1.5
MAX_SUCCESSION_DEFICIT = 2.5  # bounds that evidence, since successive guests of one host never meet either
TYPICAL_COSINE = 0.8  # only centres its feature, so that its weight can be tuned apart from the biases


def compute_pair_features(clusters: ClusterStatistics) -> dict[str, Floats]:
    """Return (clusters, clusters) matrices, by the name of their weight."""
    seconds = clusters.seconds
    shorter_seconds = np.minimum.outer(seconds, seconds)
    reliabilities = seconds / (seconds + NOISE_SECONDS)
    reliability = np.outer(reliabilities, reliabilities)
    # A channel that all speakers share, such as a telephone's, raises every cosine; it changes no distance ratio.
    distance_ratios = compute_squared_distances(clusters.voice) / clusters.voice_variance
    uncertainty = np.add.outer(1 / seconds, 1 / seconds)
    voice_cosines = compute_cosines(clusters.voice)
    centred_cosines = compute_cosines(clusters.voice - np.average(clusters.voice, axis=0, weights=reliabilities))
    spatial_cosines = compute_cosines(clusters.spatial)
    has_spatial = np.full_like(reliability, clusters.spatial.shape[1] > 0)
    succession_ratios = compute_succession_log_ratios(clusters.succession_counts)
    return {
        "bias": np.ones_like(reliability),
        "reliability": reliability,
        "log_seconds": np.log(shorter_seconds),
        "log_transition_count": np.log1p(clusters.transition_counts),
        "log_transition_rate": np.log((clusters.transition_counts + 0.3) / (0.15 * shorter_seconds + 1)),
        "succession_excess": succession_ratios.clip(min=0),
        "succession_deficit": (-succession_ratios).clip(0, MAX_SUCCESSION_DEFICIT),
        "voice_cosine": np.sqrt(reliability) * voice_cosines - TYPICAL_COSINE * reliability,
        "voice_centred_cosine": reliability * centred_cosines.clip(0) ** 2,
        "voice_log_distance_ratio": reliability * np.log((distance_ratios + 0.05) / (uncertainty + 0.2)),
        "spatial_bias": has_spatial,
        "spatial_reliability": has_spatial * reliability,
        "spatial_cosine": spatial_cosines,
        "spatial_cosine_cubed": spatial_cosines**3,
    }


def compute_log_odds(clusters: ClusterStatistics, weights: Mapping[str, float]) -> Floats:
    """Return the (clusters, clusters) log odds that two clusters are one speaker; -inf on the diagonal."""
    log_odds = np.sum([weights[name] * values for name, values in compute_pair_features(clusters).items()], axis=0)
    np.fill_diagonal(log_odds, -np.inf)
    return log_odds


def compute_succession_log_ratios(counts: Floats) -> Floats:
    """Return the log ratios of the (clusters, clusters) `counts` to those that random turn-taking would give.

    Two people in one conversation are near 0. Two parts of one speaker either alternate within turns, as loud and soft
    speech do, or never meet, as before and after a change of position.
    """
    totals = counts.sum(axis=1)
    expected = np.outer(totals, totals) / np.maximum(totals.sum() - np.add.outer(totals, totals) / 2, 1)
    return np.log((counts + 2) / (expected + 2))


def compute_cosines(vectors: Floats) -> Floats:
    directions = l2_normalize(vectors)
    return directions @ directions.T


def compute_squared_distances(vectors: Floats) -> Floats:
    centred = vectors - vectors.mean(axis=0)
    squared_norms = np.square(centred).sum(axis=1)
    return (np.add.outer(squared_norms, squared_norms) - 2 * centred @ centred.T).clip(0)
