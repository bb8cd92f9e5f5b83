"""pyannote's segmentation model: within each window of ten seconds, which of up to three local speakers are talking.

Its classes are sets of speakers: see Plaquet and Bredin, "Powerset multi-class cross entropy loss for neural speaker
diarization" (2023).
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from diarkit.audio.blocks import Audio
from diarkit.formats.onnx_model import OnnxModel
from diarkit.parallel.progress import track_progress
from diarkit.parallel.threads import run_in_threads
from diarkit.timeline import HOP_SAMPLES, SUBSAMPLING, Floats, Mask, Span, split_range, subsample

DEFAULT_SEGMENTATION_MODEL = "onnx-community/pyannote-segmentation-3.0@733a93b6473d019a773298e08cefa686894b1854"
EXPECTED_SIGNATURE = "pyannote's segmentation-3.0, from (batch, 1, samples) to (batch, frames, 7)"
WINDOW_FRAMES = 500  # of 20 ms, as are all frames here but the model's
MIN_WINDOW_FRAMES = 100
SAMPLES_PER_FRAME = SUBSAMPLING * HOP_SAMPLES
MODEL_HOP_SAMPLES = 270
MODEL_CENTRE_SAMPLES = 495  # of its first output frame
BATCH_SIZE = 4
LOCAL_SPEAKER_COUNT = 3
# (classes, local speakers): the set that each class stands for
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
POWERSET_SIZES = np.eye(3, dtype=np.float32)[POWERSET.sum(axis=1).astype(int)]  # one-hot


def open_segmenter(path: str) -> OnnxModel:
    """Load the model at `path`. Raise InputError unless its output has the shape of segmentation-3.0's."""
    model = OnnxModel(path, EXPECTED_SIGNATURE)
    sample_count = MIN_WINDOW_FRAMES * SAMPLES_PER_FRAME
    shape = model(np.zeros((1, 1, sample_count), np.float32)).shape
    if len(shape) != 3 or shape[2] != len(POWERSET) or abs(shape[1] - sample_count // MODEL_HOP_SAMPLES) > 4:
        raise model.make_error(f"an input of {sample_count} samples gives the shape {shape}")
    return model


def iterate_window_spans(frame_count: int, layer: int, layer_count: int) -> Iterator[Span]:
    """Yield the frames that each window of `layer` covers. Successive layers are 1 / `layer_count` windows apart."""
    return split_range(WINDOW_FRAMES * layer // layer_count, frame_count, WINDOW_FRAMES)


def run_segmentation_model(signal: Audio, region: Mask, model: OnnxModel, layer_count: int) -> Floats:
    """Return (frames, layers * 7): the posterior of each class in each layer of windows; all 0 where none was run."""
    frame_mask = subsample(region)
    frame_count = len(frame_mask)
    posteriors = np.zeros((frame_count, layer_count, len(POWERSET)), np.float32)
    window_frames = max(min(WINDOW_FRAMES, frame_count), MIN_WINDOW_FRAMES)

    def run_batch(layer: int, spans: list[Span]) -> None:
        origins = [max(stop - window_frames, 0) for _, stop in spans]
        audio = np.array(
            [
                signal.read(origin * SAMPLES_PER_FRAME, (origin + window_frames) * SAMPLES_PER_FRAME)
                for origin in origins
            ]
        )
        audio /= audio.std(axis=2, keepdims=True) + 1e-9  # the model's own normalisation fails on quiet audio
        for (start, stop), origin, logits in zip(spans, origins, model(audio), strict=True):
            centres = (np.arange(start, stop) - origin + 0.5) * SAMPLES_PER_FRAME
            rows = np.rint((centres - MODEL_CENTRE_SAMPLES) / MODEL_HOP_SAMPLES).astype(int).clip(0, len(logits) - 1)
            posteriors[start:stop, layer] = special.softmax(logits[rows], axis=1) * frame_mask[start:stop, None]

    batches = []
    for layer in range(layer_count):
        # A window that would pass the end is moved back, so a later layer's would only repeat the first's.
        spans = [
            (start, stop)
            for start, stop in iterate_window_spans(frame_count, layer, layer_count)
            if (layer == 0 or stop - start == WINDOW_FRAMES) and frame_mask[start:stop].any()
        ]
        batches += [(layer, spans[slice(*batch)]) for batch in split_range(0, len(spans), BATCH_SIZE)]
    run_in_threads(lambda batch: run_batch(*batch), track_progress("segmentation", batches))
    return posteriors.reshape(frame_count, -1)


def iterate_windows(class_posteriors: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield the frames of each window that was run, and the (frames, 3) posteriors of its local speakers."""
    layers = class_posteriors.reshape(len(class_posteriors), -1, len(POWERSET)).swapaxes(0, 1)
    for index, layer in enumerate(layers):
        for start, stop in iterate_window_spans(len(class_posteriors), index, len(layers)):
            if layer[start:stop].any():
                yield slice(start, stop), layer[start:stop] @ POWERSET


def compute_count_posteriors(class_posteriors: Floats) -> Floats:
    """Return (frames, 3): the posteriors of no, one and several speakers, averaged over the layers."""
    counts = class_posteriors.reshape(len(class_posteriors), -1, len(POWERSET)).sum(axis=1) @ POWERSET_SIZES
    counts[:, 0] += 1e-6
    return counts / counts.sum(axis=1, keepdims=True)
