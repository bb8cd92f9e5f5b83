"""The `SpeakerEmbedder` interface, and the embedders that need no audio: the built-in one and given x-vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from diarkit.clustering.segments import SEGMENT_FRAMES, Segments
from diarkit.config.clustering import BUILTIN_EMBEDDING
from diarkit.features.frame_embeddings import STRIDE
from diarkit.features.frame_features import pair_frames
from diarkit.features.transforms import l2_normalize
from diarkit.models.fusion_model import CLUSTERING, GENERIC_CLUSTERING
from diarkit.timeline import SUBSAMPLING, Floats, Labels

FRAME_STEP = STRIDE * SUBSAMPLING  # 10 ms frames in one of 40 ms


class SpeakerEmbedder(ABC):
    """One vector for each set of frames of one meeting."""

    model_id: str  # for the log
    dimension: int
    calibration = GENERIC_CLUSTERING  # the section of the model's constants that scores its vectors

    @abstractmethod
    def embed(self, frame_sets: Sequence[Labels]) -> Floats:
        """Return (sets, dimension) vectors. Each set has the sorted indices of some 10 ms frames."""

    def split_segments(self, frame_groups: Labels, min_count: int = 1) -> Segments:
        """Split groups of 40 ms frames that have one speaker into segments."""
        return Segments.from_groups(frame_groups, SEGMENT_FRAMES, min_count)

    def embed_segments(self, segments: Segments) -> Floats:
        offsets = np.arange(FRAME_STEP)
        return self.embed([(FRAME_STEP * frames[:, None] + offsets).ravel() for frames in segments.list_frames()])


class BuiltinEmbedder(SpeakerEmbedder):
    """Sums the (40 ms frames, dims) `frame_embeddings` of the built-in network."""

    model_id = BUILTIN_EMBEDDING
    calibration = CLUSTERING

    def __init__(self, frame_embeddings: Floats) -> None:
        self.frame_embeddings = frame_embeddings
        self.dimension = frame_embeddings.shape[1]

    def embed(self, frame_sets: Sequence[Labels]) -> Floats:
        sums = [self.frame_embeddings[frames // FRAME_STEP].sum(axis=0, dtype=np.float32) for frames in frame_sets]
        return np.array(sums, np.float32).reshape(-1, self.dimension)

    def embed_segments(self, segments: Segments) -> Floats:
        return segments.sum_frames(self.frame_embeddings)


class PrecomputedEmbedder(SpeakerEmbedder):
    """X-vectors from an archive, each with its 20 ms frames, of which the meeting has `frame_count`."""

    model_id = "xvector.scp"

    def __init__(self, xvectors: Sequence[tuple[Labels, Floats]], frame_count: int) -> None:
        self.vectors = l2_normalize(np.array([vector for _, vector in xvectors], np.float32))
        self.dimension = self.vectors.shape[1]
        rows = np.full(frame_count, -1)
        for row, (frames, _) in enumerate(xvectors):
            rows[frames] = row
        self.frame_rows = pair_frames(rows).max(axis=1)

    def embed(self, frame_sets: Sequence[Labels]) -> Floats:
        row_sets = (self.frame_rows[frames // FRAME_STEP] for frames in frame_sets)
        return np.array([self.vectors[rows[rows >= 0]].sum(axis=0) for rows in row_sets]).reshape(-1, self.dimension)

    def split_segments(self, frame_groups: Labels, min_count: int = 1) -> Segments:
        """Make one segment of each x-vector's window, since a copy of a vector is no further evidence."""
        rows = np.where(frame_groups >= 0, self.frame_rows, -1)
        return Segments.from_groups(rows if rows.max() >= 0 else self.frame_rows, len(rows), min_count)
