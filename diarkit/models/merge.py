"""ICSI's merge score: BIC without a penalty, since the merged model has as many parameters as its parents."""

from typing import NamedTuple

import numpy as np

from diarkit.models.gmm import Frames, Gmm, compute_total_log_likelihood, pool_gmms, run_em

EM_ITERATION_COUNT = 5


class FittedGmm(NamedTuple):
    """A model, the frames that it was trained on, and their total log-likelihood."""

    gmm: Gmm
    frames: Frames
    log_likelihood: float


def refit_gmm(gmm: Gmm, frames: Frames) -> FittedGmm:
    """Train a parent or a merged model. Both get the same iterations, or the extra ones alone would favour merging."""
    gmm = run_em(gmm, frames, EM_ITERATION_COUNT)
    return FittedGmm(gmm, frames, compute_total_log_likelihood(gmm, frames))


def compute_merge_score(first: FittedGmm, second: FittedGmm) -> tuple[float, Gmm]:
    """Return the score of Eq. 2, which is positive where one model fits the frames better than two, and that model."""
    pooled_gmm = pool_gmms([first.gmm, second.gmm], [len(first.frames), len(second.frames)])
    merged = refit_gmm(pooled_gmm, np.concatenate([first.frames, second.frames]))
    return merged.log_likelihood - first.log_likelihood - second.log_likelihood, merged.gmm
