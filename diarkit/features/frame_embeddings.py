"""The built-in speaker embedding: a vector for each 40 ms frame, whose sum over any set of frames embeds their voice.

The network is an x-vector extractor (Snyder et al., 2018) whose only pooling is that sum. So it runs once over the
meeting, and the embedding of a segment costs no more than adding up its frames.
"""

from typing import Any, TypeVar

import numpy as np

from diarkit.features.bands import BAND_COUNT
from diarkit.features.levels import Levels
from diarkit.models.frame_network import FrameNetwork
from diarkit.timeline import Floats, Labels

STRIDE = 2  # 20 ms frames in one of the network's
SPEECH_BANDS = slice(8, 40)  # about 300 to 3000 Hz, which every channel passes
BLOCK_FRAMES = 1000

Array = TypeVar("Array", bound=Any)  # NumPy's, or in training torch's


def normalize_bands(bands: Array, loud_level: Array) -> Array:
    """Return (..., frames, bands) log powers relative to one level for all bands, which keeps the spectral shape."""
    return (bands - loud_level[..., SPEECH_BANDS].mean(-1)[..., None]).clip(-13, 6) / 3 + 1


def get_embedding_dims(network: FrameNetwork) -> int:
    return network(np.zeros((1, STRIDE, BAND_COUNT), np.float32)).shape[-1]


def embed_frames(levels: Levels, network: FrameNetwork) -> Floats:
    """Return the (40 ms frames, dims) embeddings in float16."""

    def get_inputs(frames: Labels) -> Floats:
        return normalize_bands(levels.bands.take(frames, axis=0, mode="clip").astype(np.float32), levels.loud)

    outputs = np.empty((-(-len(levels.bands) // STRIDE), get_embedding_dims(network)), np.float16)
    return network.run_in_blocks(outputs, BLOCK_FRAMES, get_inputs, "embedding")


def select_frames(embeddings: Floats, frames: Labels) -> Floats:
    """Return the embeddings of the 20 ms `frames`, in float32."""
    return embeddings[frames // STRIDE].astype(np.float32)
