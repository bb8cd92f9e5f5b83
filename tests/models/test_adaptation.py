import numpy as np
import pytest

from diarkit.models import adaptation
from diarkit.models.adaptation import TiedFrames, compute_speaker_distances
from diarkit.models.gmm import Gmm, accumulate_statistics, adapt_means, compute_log_likelihoods, expand_frames, fit_gmm

FEATURES = np.random.default_rng(0).normal(size=(6000, 5)).astype("f") + (np.arange(6000) >= 4000)[:, None].astype("f")


@pytest.mark.parametrize(("gaussian_count", "tolerance"), [(4, 1e-4), (8, 0.1)])
def test_top_gaussian_scores_match_the_full_adapted_mixture(gaussian_count, tolerance):
    frames = expand_frames(FEATURES)
    ubm = fit_gmm(frames, gaussian_count, 10)
    frame_indices = np.arange(4000, 4500)
    sums = accumulate_statistics(ubm, frames[frame_indices])
    weights = sums[:, -1] + adaptation.WEIGHT_RELEVANCE_FRAMES * ubm.weights
    means = adapt_means(ubm, sums, adaptation.MEAN_RELEVANCE_FRAMES).means
    speaker_gmm = Gmm(weights / weights.sum(), means, ubm.variances)
    expected = compute_log_likelihoods(speaker_gmm, frames) - compute_log_likelihoods(ubm, frames)
    tied = TiedFrames(ubm, FEATURES)
    assert np.abs(tied.score_frames(tied.accumulate_statistics(frame_indices)) - expected).mean() < tolerance


def test_map_moves_a_mean_halfway_when_the_count_equals_the_relevance():
    ubm = Gmm(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))
    sums = accumulate_statistics(ubm, expand_frames(np.full((16, 1), 2.0)))
    assert adapt_means(ubm, sums, 16).means.item() == pytest.approx(1)


def test_speaker_distance_is_near_zero_within_a_source_and_large_between_two():
    tied = TiedFrames(fit_gmm(expand_frames(FEATURES), 8, 10), FEATURES)
    folds = [tied.accumulate_fold_statistics(np.arange(start, start + 2000)) for start in (0, 2000, 4000)]
    distances = compute_speaker_distances(tied.ubm, folds)
    assert abs(distances[0, 1]) < 0.1 < 1 < distances[0, 2] == distances[2, 0]
