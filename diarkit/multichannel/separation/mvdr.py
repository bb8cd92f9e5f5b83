"""The MVDR beamformer of Souden, Benesty and Affes (2010), which needs no steering vector."""

import numpy as np

from diarkit.multichannel.separation.hermitian import Complexes, unpack_hermitian
from diarkit.timeline import Floats

DIAGONAL_LOADING = 1e-5


def compute_mvdr_weights(target: Floats, interference: Floats, reference: int) -> Complexes:
    """Return (bins, channels) weights w = N^-1 X u / tr(N^-1 X), such that w^H y is the target at `reference`.

    X and N are the (bins, channels^2) packed spatial covariances `target` and `interference`.
    """
    ratio = np.linalg.solve(
        unpack_hermitian(interference + np.float32(1e-6) * target, DIAGONAL_LOADING), unpack_hermitian(target)
    )
    return (ratio[..., reference] / np.einsum("...ii", ratio).real[:, None]).astype(np.complex64)
