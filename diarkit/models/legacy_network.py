"""The detectors and embeddings of model formats 1 and 2, and of voiceprint format 1: plain convolutions in NumPy."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diarkit.models.frame_network import FrameNetwork
from diarkit.timeline import Floats

DILATIONS_KEY = "dilations"


class LegacyNetwork(FrameNetwork):
    """Dilated convolutions over time. An embedding starts with `stem` layers that also convolve over the bands."""

    def __init__(self, arrays: Mapping[str, np.ndarray], source: str) -> None:
        super().__init__(arrays, source)
        self.dilations = arrays[DILATIONS_KEY].tolist()
        self.kernels = [arrays[f"kernel{index}"].astype(np.float32) for index in range(len(self.dilations))]
        self.biases = [arrays[f"bias{index}"].astype(np.float32) for index in range(len(self.dilations))]
        self.stem_layer_count = int(arrays.get("stem", 0))
        layers = zip(self.kernels, self.dilations, strict=True)
        self.context_frames = sum(len(kernel) // 2 * dilation for kernel, dilation in layers)

    def __call__(self, inputs: Floats) -> Floats:
        (features,) = inputs
        if self.stem_layer_count:  # the two 20 ms frames of each 40 ms frame are its channels
            features = features.reshape(-1, 2, features.shape[1]).swapaxes(1, 2)
        features = np.pad(features, [(self.context_frames,) * 2, *[(0, 0)] * (features.ndim - 1)], "symmetric")
        for index, (kernel, bias, dilation) in enumerate(zip(self.kernels, self.biases, self.dilations, strict=True)):
            if index < self.stem_layer_count:
                features = _convolve_frames(_unfold_bands(features, kernel.shape[1]), kernel, bias, 1).clip(0)
                continue
            features = features.reshape(len(features), -1)
            outputs = _convolve_frames(features, kernel, bias, dilation)
            if index + 1 < len(self.kernels):
                outputs = outputs.clip(0)
                if outputs.shape[1] == features.shape[1]:
                    outputs += features[(len(features) - len(outputs)) // 2 :][: len(outputs)]
            features = outputs
        return features[None]


def _unfold_bands(features: Floats, input_dims: int) -> Floats:
    """Map (frames, bands, channels) to the (frames, bands / 2, taps * channels) patches of a stride of 2."""
    tap_count = input_dims // features.shape[2]
    padded = np.pad(features, ((0, 0), (tap_count // 2, tap_count // 2), (0, 0)))
    patches = sliding_window_view(padded, tap_count, axis=1)[:, ::2].swapaxes(2, 3)
    return patches.reshape(len(features), -1, input_dims)


def _convolve_frames(features: Floats, kernel: Floats, bias: Floats, dilation: int) -> Floats:
    """Apply a (taps, inputs, outputs) `kernel` along the first axis, without padding."""
    frame_count = len(features) - (len(kernel) - 1) * dilation
    taps = (np.tensordot(features[tap * dilation :][:frame_count], weights, 1) for tap, weights in enumerate(kernel))
    return sum(taps, bias)
