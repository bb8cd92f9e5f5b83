from itertools import pairwise

import numpy as np
from scipy import special, stats

from diarkit.models import gmm
from diarkit.models.merge import compute_merge_score, refit_gmm


def sample_mixture(rng, centres, count=4000):
    return (np.array(centres)[rng.integers(len(centres), size=count)] + rng.normal(0, 0.5, (count, 2))).astype("f")


def test_likelihoods_equal_the_textbook_formula():
    rng = np.random.default_rng(0)
    model = gmm.Gmm(np.array([0.2, 0.8]), rng.normal(size=(2, 3)), rng.uniform(0.5, 2, (2, 3)))
    points = rng.normal(size=(40000, 3))
    log_densities = stats.norm.logpdf(points[:, None], model.means, np.sqrt(model.variances)).sum(axis=2)
    expected = special.logsumexp(log_densities + np.log(model.weights), axis=1)
    np.testing.assert_allclose(gmm.compute_log_likelihoods(model, gmm.expand_frames(points)), expected, atol=1e-4)


def test_em_never_lowers_the_likelihood_and_finds_a_planted_mixture():
    centres = [[-3, 0], [0, 3], [3, 0]]
    frames = gmm.expand_frames(sample_mixture(np.random.default_rng(1), centres))
    models = [gmm.fit_gmm(frames, 3, iterations) for iterations in range(15)]
    scores = [gmm.compute_total_log_likelihood(model, frames) for model in models]
    assert all(after > before - 0.01 for before, after in pairwise(scores))
    np.testing.assert_allclose(sorted(models[-1].means.tolist()), centres, atol=0.1)
    np.testing.assert_allclose(models[-1].variances, 0.25, atol=0.04)


def test_variance_is_unbiased_and_floored():
    model = gmm.fit_gmm(gmm.expand_frames(np.array([[0.0, 1], [1, 1], [5, 1]])), 1, 1)
    np.testing.assert_allclose(model.variances, [[7, gmm.VARIANCE_FLOOR]], rtol=1e-5)


def test_constant_frames_give_finite_scores():
    frames = gmm.expand_frames(gmm.standardise(np.ones((50, 4), "f")))
    assert np.isfinite(gmm.compute_total_log_likelihood(gmm.fit_gmm(frames, 5, 3), frames))


def test_merge_score_is_positive_for_one_source_and_negative_for_two():
    rng = np.random.default_rng(2)
    near_centres = [[-3, 0], [0, 3], [3, 0], [0, -3]]
    far_centres = [[9, 9], [12, 9]]
    samples = [gmm.expand_frames(sample_mixture(rng, centres)) for centres in (near_centres, near_centres, far_centres)]
    first, same_source, other_source = (refit_gmm(gmm.fit_gmm(frames, 2, 5), frames) for frames in samples)
    score, merged_gmm = compute_merge_score(first, same_source)
    assert score > 0 > compute_merge_score(first, other_source)[0]
    assert len(merged_gmm) == len(first.gmm) + len(same_source.gmm)
