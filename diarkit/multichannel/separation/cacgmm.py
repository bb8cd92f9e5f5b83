"""The complex angular central Gaussian mixture model of Ito et al. (2016), guided by the turns.

Each class, a speaker or the noise, has a spatial covariance B in each frequency bin. A frame's direction z has the
likelihood 1 / (det B (z^H B^-1 z)^M), for M channels. A speaker's class is allowed only during their turns: see
Boeddeker et al., "Front-end processing for the CHiME-5 dinner party scenario" (2018).
"""

from typing import NamedTuple

import numpy as np

from diarkit.multichannel.separation.hermitian import pack_hermitian, unpack_hermitian
from diarkit.timeline import Floats, Mask

ITERATION_COUNT = 2
DIAGONAL_LOADING = 1e-5


class Moments(NamedTuple):
    """Weighted sums of packed outer products, and of the weights."""

    sums: Floats  # (bins, classes, channels^2)
    counts: Floats  # (bins, classes, 1)

    def add_moments(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums, self.counts + other.counts)

    @property
    def means(self) -> Floats:
        return self.sums / (self.counts + 1e-9)


def fit_masks(outer: Floats, allowed: Mask, prior: Moments) -> tuple[Floats, Moments]:
    """Return the (bins, classes, frames) class posteriors, estimated by EM, and the moments of all frames so far.

    Args:
        outer: (bins, channels^2, frames), from `directions`.
        allowed: (classes, frames). The last class is the noise, which is allowed in all.
        prior: the moments of earlier frames, which stand in for the context that guided source separation reads.
    """
    channel_count = round(outer.shape[1] ** 0.5)
    class_counts = allowed.sum(axis=0)
    # Squaring the counts lets single-speaker frames dominate the first estimate.
    initial_masks = (allowed / class_counts**2).astype(np.float32)
    initial_masks[-1] = np.where(class_counts == 1, 1, 0.01)
    masks = np.broadcast_to(initial_masks, (len(outer), *initial_masks.shape))
    quadratic_forms = np.ones(1, np.float32)
    log_mask = np.where(allowed, np.float32(0), np.float32(-np.inf))

    def accumulate_moments() -> Moments:
        sums = channel_count * ((masks / quadratic_forms) @ outer.swapaxes(1, 2))
        return prior.add_moments(Moments(sums, masks.sum(2, keepdims=True)))

    for iteration in range(ITERATION_COUNT):
        sums = accumulate_moments().sums
        mean_diagonal = sums[..., :: channel_count + 1].mean(axis=2, keepdims=True)
        covariances = unpack_hermitian(sums / (mean_diagonal + 1e-20), DIAGONAL_LOADING)
        quadratic_forms = (pack_hermitian(np.linalg.inv(covariances)) @ outer).clip(1e-6)
        log_determinants = np.linalg.slogdet(covariances)[1][..., None].astype(np.float32)
        scores = log_mask - channel_count * np.log(quadratic_forms) - log_determinants
        if iteration:
            scores += np.log(masks.sum(axis=2, keepdims=True) / allowed.sum(axis=1, keepdims=True).clip(1) + 0.01)
        masks = np.exp(scores - scores.max(axis=1, keepdims=True))
        masks /= masks.sum(axis=1, keepdims=True)
    return masks, accumulate_moments()
