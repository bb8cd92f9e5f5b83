"""A network over time, each of whose output frames depends on a bounded context of input frames."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np

from diarkit.core.lazy import lazy_property
from diarkit.parallel.progress import track_progress
from diarkit.parallel.threads import run_in_threads
from diarkit.timeline import Floats, Labels, Span, split_range


def compute_model_id(arrays: Mapping[str, np.ndarray]) -> str:
    """Return a digest of a network's arrays, which ties a calibration to the weights that it was fitted for."""
    return hashlib.sha256(b"".join(arrays[key].tobytes() for key in sorted(arrays))).hexdigest()[:12]


class FrameNetwork(ABC):
    """A part of a model file. `source` names it in error messages."""

    context_frames: int  # of 40 ms, on each side

    def __init__(self, arrays: Mapping[str, np.ndarray], source: str) -> None:
        self.arrays = arrays
        self.source = source

    def __reduce__(self) -> tuple[type["FrameNetwork"], tuple[Mapping[str, np.ndarray], str]]:
        return type(self), (self.arrays, self.source)

    @lazy_property
    def model_id(self) -> str:
        return compute_model_id(self.arrays)

    @abstractmethod
    def __call__(self, inputs: Floats) -> Floats:
        """Map (batch, frames, dims) `inputs` to the outputs."""

    def run_in_blocks(
        self, outputs: Floats, block_frames: int, get_inputs: Callable[[Labels], Floats], step: str = ""
    ) -> Floats:
        """Fill `outputs`, which has a row for each 40 ms frame, and return it.

        Args:
            block_frames: the rows that are computed in one call, without their context.
            get_inputs: maps the indices of 20 ms frames to their (frames, dims) inputs.
            step: the name of this work in progress reports.
        """

        def run_block(block: Span) -> None:
            start = max(block[0] - self.context_frames, 0)
            stop = min(block[1] + self.context_frames, len(outputs))
            rows = self(get_inputs(np.arange(2 * start, 2 * stop))[None]).reshape(stop - start, -1)
            outputs[slice(*block)] = rows[block[0] - start : block[1] - start]

        run_in_threads(run_block, track_progress(step, split_range(0, len(outputs), block_frames)))
        return outputs
