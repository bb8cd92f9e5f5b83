"""Map features, x-vectors and voice activity from Kaldi archives to the meeting's frame grid."""

import math
from collections.abc import Iterator

import numpy as np

from diarkit.errors import InputError
from diarkit.formats.ark import read_matrix
from diarkit.stages.task import ArchiveSlice
from diarkit.timeline import SUBSAMPLING, Floats, Labels, Mask, to_frames, to_seconds

DURATION_TOLERANCE_SECONDS = 0.6  # Kaldi lets a segment end 0.5 s after the audio, and snips its edges


def load_features(slices: list[ArchiveSlice], frame_shift: float, frame_count: int) -> tuple[Floats, Mask]:
    """Return (frames, dims) features, and the mask of covered frames. Where slices overlap, the first is used."""
    features = np.zeros((frame_count, 0), np.float32)
    is_covered = np.zeros(frame_count, bool)
    for entry, rows, matrix in _resample_slices(slices[::-1], frame_shift, frame_count):
        if not features.shape[1]:
            features = np.zeros((frame_count, matrix.shape[1]), np.float32)
        if matrix.shape[1] != features.shape[1]:
            raise InputError(f"{entry}: {matrix.shape[1]} columns, where other utterances have {features.shape[1]}")
        features[rows] = matrix
        is_covered[rows] = True
    return features, is_covered


def load_vad_mask(slices: list[ArchiveSlice], frame_shift: float, frame_count: int) -> Mask:
    """Return the mask of the frames that any slice of vad.scp marks as voiced, on any microphone."""
    voiced = np.zeros(frame_count, bool)
    for entry, rows, matrix in _resample_slices(slices, frame_shift, frame_count):
        if matrix.shape[1] != 1:
            raise InputError(f"{entry}: {matrix.shape[1]} columns, where vad.scp has one decision for each frame")
        voiced[rows] |= matrix[:, 0] > 0.5
    return voiced


def load_xvectors(slices: list[ArchiveSlice], frame_count: int) -> list[tuple[Labels, Floats]]:
    """Return each x-vector with the indices of its 20 ms frames.

    Where windows overlap, a frame is assigned to the window with the nearest centre.
    """
    vectors = [read_matrix(entry) for entry, _, _ in slices]
    subsampled_count = -(-frame_count // SUBSAMPLING)
    nearest_window = np.full(subsampled_count, -1)
    min_distances = np.full(subsampled_count, np.inf)
    window_frames = []
    for window, ((entry, start, end), vector) in enumerate(zip(slices, vectors, strict=True)):
        if vector.squeeze().ndim != 1 or vector.size != vectors[0].size:
            raise InputError(f"{entry}: {vector.shape} values, where xvector.scp has vectors of one length throughout")
        if math.isinf(end):
            raise InputError(f"{entry}: this x-vector is of a whole recording; put the windows' `segments` beside it")
        stop = min(-(-to_frames(end) // SUBSAMPLING), subsampled_count)
        indices = np.arange(to_frames(start) // SUBSAMPLING, stop)
        window_frames.append(indices)
        distances = abs(indices - to_frames(start + end) / SUBSAMPLING / 2)
        nearest_window[indices] = np.where(distances < min_distances[indices], window, nearest_window[indices])
        min_distances[indices] = np.minimum(distances, min_distances[indices])
    assigned = [indices[nearest_window[indices] == window] for window, indices in enumerate(window_frames)]
    return [(indices, vector.ravel()) for indices, vector in zip(assigned, vectors, strict=True) if len(indices)]


def _resample_slices(
    slices: list[ArchiveSlice], frame_shift: float, frame_count: int
) -> Iterator[tuple[str, slice, Floats]]:
    """Yield each entry, its rows of the grid, and its matrix resampled to those rows by nearest neighbour."""
    meeting_seconds = to_seconds(frame_count)
    duration_error = None
    is_meeting_covered = False
    for entry, start, segment_end in slices:
        matrix = read_matrix(entry)
        matrix_seconds = len(matrix) * frame_shift
        end = min(segment_end, meeting_seconds)
        if not len(matrix) or start >= end:
            continue
        if abs(matrix_seconds - (end - start)) < DURATION_TOLERANCE_SECONDS:
            is_meeting_covered |= math.isinf(segment_end)
        else:
            duration_error = InputError(
                f"{entry}: {len(matrix)} frames of {frame_shift} s do not fill an utterance of {end - start:.2f} s; "
                "write the shift into the file `frame_shift`, and keep the frames that are not voiced"
            )
            if math.isfinite(segment_end) or start + matrix_seconds > end:
                raise duration_error
            end = start + matrix_seconds  # a microphone may stop early, if another covers the meeting
        first = to_frames(start)
        stop = to_frames(end)
        source_rows = ((np.arange(stop - first) + 0.5) * to_seconds(1) / frame_shift).astype(int)
        yield entry, slice(first, stop), matrix.reshape(len(matrix), -1)[np.minimum(source_rows, len(matrix) - 1)]
    if duration_error and not is_meeting_covered:
        raise duration_error
