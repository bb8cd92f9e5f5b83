"""The built-in networks: an ONNX graph and its weights as plain arrays, run by ONNX Runtime."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from diarkit.core.lazy import lazy_property
from diarkit.errors import InputError
from diarkit.formats.onnx_model import create_session
from diarkit.models.frame_network import FrameNetwork
from diarkit.timeline import Floats

GRAPH_KEY = "graph"
CONTEXT_KEY = "context_frames"
INPUT_NAME = "inputs"


class OnnxNetwork(FrameNetwork):
    def __init__(self, arrays: Mapping[str, np.ndarray], source: str) -> None:
        super().__init__(arrays, source)
        self.context_frames = int(arrays[CONTEXT_KEY])

    @lazy_property
    def weights(self) -> dict[str, Floats]:
        """The weights in float32. The session borrows their memory."""
        names = self.arrays.keys() - {GRAPH_KEY, CONTEXT_KEY}
        return {name: np.ascontiguousarray(self.arrays[name], np.float32) for name in sorted(names)}

    @lazy_property
    def _session(self) -> Any:
        try:
            return create_session(self.arrays[GRAPH_KEY].tobytes(), self.weights)
        except Exception as error:  # ONNX Runtime's have no common base
            raise InputError(f"{self.source} cannot be loaded; train the model again ({error})") from None

    def __call__(self, inputs: Floats) -> Floats:
        return self._session.run(None, {INPUT_NAME: np.ascontiguousarray(inputs, np.float32)})[0]
