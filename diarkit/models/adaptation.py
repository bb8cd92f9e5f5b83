"""Speaker models by MAP adaptation of the means and weights of a universal background model (UBM).

See Reynolds, Quatieri and Dunn, "Speaker Verification Using Adapted Gaussian Mixture Models" (2000). LIA's papers
call the UBM a world model.

Each frame is tied once to its top few Gaussians of the UBM, and only those are ever scored again.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from diarkit.models.gmm import Gmm, compute_map_shift, expand_frames, fit_gmm, iterate_densities
from diarkit.parallel.compiled import compiled
from diarkit.parallel.progress import raise_if_cancelled
from diarkit.timeline import Floats, Labels, split_range

TOP_GAUSSIAN_COUNT = 4
BLOCK_FRAMES = 1 << 14
BLOCK_SPEAKER_PAIRS = 16
MEAN_RELEVANCE_FRAMES = 16.0  # for one mean
WEIGHT_RELEVANCE_FRAMES = 200.0  # for all the weights
FOLD_COUNT = 4
MAX_FRAMES_PER_GAUSSIAN = 200  # in training a UBM
UBM_ITERATION_COUNT = 6

Indices = NDArray[np.int16]
Sums = Floats  # (gaussians, dims + 1): `[x, 1]` summed over the frames, weighted by each Gaussian's posterior


class TiedFrames:
    """(frames, dims) `features`, with the indices and the posteriors of each frame's top Gaussians in `ubm`."""

    def __init__(self, ubm: Gmm, features: Floats) -> None:
        self.ubm = ubm
        self.features = np.ascontiguousarray(features, np.float32)
        shape = (len(features), min(TOP_GAUSSIAN_COUNT, len(ubm)))
        self.top_indices = np.zeros(shape, np.int16)
        self.posteriors = np.zeros(shape, np.float32)
        first_row = 0
        for start, stop in split_range(0, len(features), BLOCK_FRAMES):
            for block, densities, _ in iterate_densities(ubm, expand_frames(features[start:stop])):
                rows = slice(first_row, first_row + len(block))
                _find_top_gaussians(densities, self.top_indices[rows], self.posteriors[rows])
                first_row = rows.stop
        self.posteriors /= self.posteriors.sum(axis=1, keepdims=True)

    def accumulate_statistics(self, frame_indices: Labels) -> Sums:
        return _accumulate_statistics(self.features, self.top_indices, self.posteriors, frame_indices, len(self.ubm))

    def accumulate_fold_statistics(self, frame_indices: Labels) -> Sums:
        """Return (folds, gaussians, dims + 1), for `frame_indices` split into consecutive folds of equal length."""
        return np.array([self.accumulate_statistics(fold) for fold in np.array_split(frame_indices, FOLD_COUNT)])

    def score_frames(self, sums: Sums) -> Floats:
        """Return each frame's log-likelihood ratio of the model that is adapted to `sums` against the UBM."""
        raise_if_cancelled()
        coefficients = compute_ratio_coefficients(self.ubm, sums).astype(np.float32)
        log_ratios = _score_top_gaussians(self.features, self.top_indices, coefficients)
        return np.log(np.einsum("tc,tc->t", np.exp(log_ratios, out=log_ratios), self.posteriors))


def fit_ubm(features: Floats, gaussian_count: int, min_frames_per_gaussian: int) -> Gmm:
    """Train a UBM on one meeting. It has fewer than `gaussian_count` Gaussians if there are too few frames."""
    sample = features[:: max(1, len(features) // (gaussian_count * MAX_FRAMES_PER_GAUSSIAN))]
    gaussian_count = max(1, min(gaussian_count, len(sample) // min_frames_per_gaussian))
    return fit_gmm(expand_frames(sample), gaussian_count, UBM_ITERATION_COUNT)


def compute_ratio_coefficients(ubm: Gmm, sums: Sums) -> Floats:
    """Return rows shaped as `sums`, whose product with `[x, 1]` is a Gaussian's log ratio, adapted against the UBM."""
    counts = sums[..., -1:]
    shift = compute_map_shift(ubm, counts, sums[..., :-1], MEAN_RELEVANCE_FRAMES)
    slopes = shift / ubm.variances
    total_count = counts.sum(axis=-2, keepdims=True)
    weight_ratios = (counts / ubm.weights[:, None] + WEIGHT_RELEVANCE_FRAMES) / (total_count + WEIGHT_RELEVANCE_FRAMES)
    offsets = np.log(weight_ratios) - (slopes * (ubm.means + shift / 2)).sum(axis=-1, keepdims=True)
    return np.concatenate([slopes, offsets], axis=-1)


def compute_held_out_scores(ubm: Gmm, folds: Sums) -> Floats:
    """Return each speaker's log-likelihood ratio: the sum over their folds, each under the model adapted to the rest.

    `folds` is (speakers, folds, gaussians, dims + 1).
    """
    coefficients = compute_ratio_coefficients(ubm, folds.sum(axis=1, keepdims=True) - folds)
    return np.einsum("sfgd,sfgd->s", coefficients, folds)


def compute_speaker_distances(ubm: Gmm, speaker_folds: Sequence[Sums]) -> Floats:
    """Return (speakers, speakers) distances from each speaker's fold statistics, with an infinite diagonal.

    A distance is the gain of two models over one, in nats per frame. It is measured on held-out frames, so it does not
    grow with a model's freedom to fit its training frames.
    """
    folds = np.array(speaker_folds)
    first, second = np.triu_indices(len(folds), 1)
    scores = compute_held_out_scores(ubm, folds)
    gains = scores[first] + scores[second]
    for start, stop in split_range(0, len(first), BLOCK_SPEAKER_PAIRS):
        gains[start:stop] -= compute_held_out_scores(ubm, folds[first[start:stop]] + folds[second[start:stop]])
    weights = 1 / (folds[..., -1].sum(axis=(1, 2)) + 1)
    distances = np.full((len(folds), len(folds)), np.inf)
    distances[first, second] = distances[second, first] = gains * (weights[first] + weights[second])
    return distances


@compiled()
def _find_top_gaussians(densities: Floats, top_indices: Indices, top_densities: Floats) -> None:
    """Fill the (frames, top) arrays by insertion sort of the (gaussians, frames) `densities`, highest first."""
    last_rank = top_indices.shape[1] - 1
    for frame in range(len(top_indices)):
        for gaussian in range(len(densities)):
            density = densities[gaussian, frame]
            if density > top_densities[frame, last_rank]:
                rank = last_rank
                while rank > 0 and top_densities[frame, rank - 1] < density:
                    top_indices[frame, rank] = top_indices[frame, rank - 1]
                    top_densities[frame, rank] = top_densities[frame, rank - 1]
                    rank -= 1
                top_indices[frame, rank] = gaussian
                top_densities[frame, rank] = density


@compiled(fastmath=True)
def _accumulate_statistics(
    features: Floats, top_indices: Indices, posteriors: Floats, frame_indices: Labels, gaussian_count: int
) -> Sums:
    sums = np.zeros((gaussian_count, features.shape[1] + 1))
    for frame in frame_indices:
        for rank in range(top_indices.shape[1]):
            gaussian = top_indices[frame, rank]
            posterior = posteriors[frame, rank]
            sums[gaussian, -1] += posterior
            for dim in range(features.shape[1]):
                sums[gaussian, dim] += posterior * features[frame, dim]
    return sums


@compiled(fastmath=True)
def _score_top_gaussians(features: Floats, top_indices: Indices, coefficients: Floats) -> Floats:
    """Return the (frames, top) log ratios of the tied Gaussians, clipped so that their exponentials fit float32."""
    log_ratios = np.empty(top_indices.shape, np.float32)
    for frame in range(len(top_indices)):
        for rank in range(top_indices.shape[1]):
            gaussian = top_indices[frame, rank]
            log_ratio = coefficients[gaussian, -1]
            for dim in range(features.shape[1]):
                log_ratio += coefficients[gaussian, dim] * features[frame, dim]
            log_ratios[frame, rank] = min(max(log_ratio, np.float32(-40)), np.float32(40))
    return log_ratios
