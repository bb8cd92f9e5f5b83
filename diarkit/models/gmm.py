"""Gaussian mixtures with diagonal covariances.

Frames are stored once as `[x, x², 1]` (see `expand_frames`), so an E-step is one matrix product and an M-step another.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from diarkit.core.lazy import lazy_property
from diarkit.parallel.progress import raise_if_cancelled
from diarkit.timeline import Floats

Frames = Floats  # (frames, 2 * dims + 1), float32: [x, x², 1]
Statistics = Floats  # (gaussians, 2 * dims + 1): the frames summed, weighted by each Gaussian's posterior

VARIANCE_FLOOR = 0.01  # of standardised features
BLOCK_CELLS = 1 << 15  # Gaussians times frames in a block that fits in the CPU cache
MIN_LOG_DENSITY = np.float32(
    -40
)  # relative to a frame's highest; lower ones would become denormal numbers, which are slow


@dataclass(frozen=True)
class Gmm:
    weights: Floats  # (gaussians,)
    means: Floats  # (gaussians, dims)
    variances: Floats  # (gaussians, dims)

    def __len__(self) -> int:
        return len(self.weights)

    @lazy_property
    def coefficients(self) -> Floats:
        """(gaussians, 2 * dims + 1): its product with a frame is each Gaussian's weighted log density."""
        linear = self.means / self.variances
        constant = np.log(self.weights) - 0.5 * (np.log(2 * np.pi * self.variances) + self.means * linear).sum(axis=1)
        return np.concatenate([linear, -0.5 / self.variances, constant[:, None]], axis=1, dtype=np.float32)


def standardise(features: Floats) -> Floats:
    """Return (frames, dims) `features` with zero mean and unit variance in each dimension; a constant one gives 0."""
    centred = features - features.mean(axis=0, dtype=np.float64).astype(np.float32)
    return centred / np.maximum(centred.std(axis=0), 1e-4)


def expand_frames(features: Floats) -> Frames:
    """Return `[x, x², 1]` for each row x of the (frames, dims) `features`."""
    return np.concatenate([features, features**2, np.ones((len(features), 1), np.float32)], axis=1, dtype=np.float32)


def iterate_densities(gmm: Gmm, frames: Frames) -> Iterator[tuple[Frames, Floats, Floats]]:
    """Yield blocks of `frames`, their (gaussians, frames) densities over each frame's highest, and the log of that."""
    block_frames = max(BLOCK_CELLS // len(gmm), 256)
    for start in range(0, len(frames), block_frames):
        raise_if_cancelled()
        block = frames[start : start + block_frames]
        log_densities = gmm.coefficients @ block.T
        log_maxima = log_densities.max(axis=0)
        log_densities -= log_maxima
        np.maximum(log_densities, MIN_LOG_DENSITY, out=log_densities)
        yield block, np.exp(log_densities, out=log_densities), log_maxima


def compute_log_likelihoods(gmm: Gmm, frames: Frames) -> Floats:
    """Return (frames,) log-likelihoods."""
    blocks = iterate_densities(gmm, frames)
    return np.concatenate([np.log(densities.sum(axis=0)) + log_maxima for _, densities, log_maxima in blocks])


def compute_total_log_likelihood(gmm: Gmm, frames: Frames) -> float:
    return float(compute_log_likelihoods(gmm, frames).sum(dtype=np.float64))


def accumulate_statistics(gmm: Gmm, frames: Frames) -> Statistics:
    """Run the E-step."""
    sums = np.zeros(gmm.coefficients.shape)
    for block, posteriors, _ in iterate_densities(gmm, frames):
        posteriors /= posteriors.sum(axis=0)
        sums += posteriors @ block
    return sums


def estimate_parameters(sums: Statistics) -> Gmm:
    """Run the M-step, with the unbiased variance and its floor."""
    counts = sums[:, -1:] + 1e-10
    dims = sums.shape[1] // 2
    means = sums[:, :dims] / counts
    variances = (sums[:, dims:-1] / counts - means**2) * counts / np.maximum(counts - 1, counts / 2)
    return Gmm(counts[:, 0] / counts.sum(), means, np.maximum(variances, VARIANCE_FLOOR))


def run_em(gmm: Gmm, frames: Frames, iteration_count: int) -> Gmm:
    for _ in range(iteration_count):
        gmm = estimate_parameters(accumulate_statistics(gmm, frames))
    return gmm


def fit_gmm(frames: Frames, gaussian_count: int, iteration_count: int) -> Gmm:
    """Train a new mixture.

    It is initialized by repeatedly halving the largest group along its dimension of highest variance, so it needs no
    random seed.
    """
    groups = [frames]
    dims = frames.shape[1] // 2
    while len(groups) < min(gaussian_count, len(frames)):
        group = groups.pop(max(range(len(groups)), key=lambda index: len(groups[index])))
        moments = group.mean(axis=0)
        order = np.argsort(group[:, np.argmax(moments[dims:-1] - moments[:dims] ** 2)], kind="stable")
        groups += [group[order[: len(order) // 2]], group[order[len(order) // 2 :]]]
    initial_gmm = estimate_parameters(np.array([group.sum(axis=0, dtype=np.float64) for group in groups]))
    return run_em(initial_gmm, frames, iteration_count)


def compute_map_shift(ubm: Gmm, counts: Floats, sums: Floats, relevance: float) -> Floats:
    """Return the shift of the means under MAP adaptation, from (gaussians, 1) `counts` and (gaussians, dims) `sums`.

    `relevance` is the weight of the prior, in frames.
    """
    return (sums - counts * ubm.means) / (counts + relevance)


def adapt_means(ubm: Gmm, sums: Statistics, relevance: float) -> Gmm:
    """Return `ubm` with its means MAP-adapted to `sums`."""
    shift = compute_map_shift(ubm, sums[:, -1:], sums[:, : sums.shape[1] // 2], relevance)
    return Gmm(ubm.weights, ubm.means + shift, ubm.variances)


def pool_gmms(gmms: Sequence[Gmm], frame_counts: Sequence[int]) -> Gmm:
    """Return a mixture of all the Gaussians of `gmms`, with each of those weighted by its frame count."""
    total_count = sum(frame_counts)
    return Gmm(
        np.concatenate([gmm.weights * count / total_count for gmm, count in zip(gmms, frame_counts, strict=True)]),
        np.concatenate([gmm.means for gmm in gmms]),
        np.concatenate([gmm.variances for gmm in gmms]),
    )
