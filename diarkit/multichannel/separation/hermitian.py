"""Hermitian matrices as real vectors, so that sums of outer products and quadratic forms are real matrix products.

A matrix A is packed as Re A + Im A, row by row. The dot product of two packed matrices is then the trace of AB.
"""

import math

import numpy as np
from numpy.typing import NDArray

from diarkit.parallel.compiled import compiled
from diarkit.timeline import Floats

Complexes = NDArray[np.complexfloating]


def pack_hermitian(matrices: Complexes) -> Floats:
    """Pack (..., channels, channels) matrices as (..., channels * channels) real vectors."""
    return (matrices.real + matrices.imag).reshape(*matrices.shape[:-2], -1).astype(np.float32)


def unpack_hermitian(vectors: Floats, loading: float = 0.0) -> Complexes:
    """Invert `pack_hermitian`, in double precision, and add `loading` times the diagonal's mean to the diagonal."""
    size = math.isqrt(vectors.shape[-1])
    square = vectors.reshape(*vectors.shape[:-1], size, size).astype(np.float64)
    square += (loading * np.einsum("...ii", square)[..., None, None] / size + 1e-20) * np.eye(size)
    return np.multiply(square, (1 + 1j) / 2) + np.multiply(square.swapaxes(-1, -2), (1 - 1j) / 2)


@compiled(fastmath=True)
def compute_outer_products(spectra: Complexes) -> tuple[Floats, Floats]:
    """Return the packed y y^H / |y|^2 as (bins, channels^2, frames), and |y|^2, of (bins, channels, frames) y."""
    bin_count, channel_count, frame_count = spectra.shape
    outer = np.empty((bin_count, channel_count**2, frame_count), np.float32)
    power = np.empty((bin_count, frame_count), np.float32)
    for k in range(bin_count):
        a = spectra[k].real.copy()  # y = a + ib
        b = spectra[k].imag.copy()
        power[k] = (a * a + b * b).sum(axis=0)
        scale = np.float32(1) / (power[k] + np.float32(1e-30))
        for i in range(channel_count):
            for j in range(channel_count):
                row = outer[k, i * channel_count + j]
                for t in range(frame_count):
                    row[t] = (a[i, t] * (a[j, t] - b[j, t]) + b[i, t] * (a[j, t] + b[j, t])) * scale[t]
    return outer, power
