"""The inputs of the back end, from a meeting's streams."""

from collections.abc import Sequence

import numpy as np

from diarkit.clustering.segments import Segments
from diarkit.embedding.embedder import FRAME_STEP, BuiltinEmbedder, PrecomputedEmbedder, SpeakerEmbedder
from diarkit.embedding.pretrained import open_embedder
from diarkit.features.cepstra import compute_cepstra
from diarkit.features.frame_features import FrameFeatures, pair_frames
from diarkit.pipelines.front_end import FrontEnd
from diarkit.sad.segmenter import Segmentation
from diarkit.timeline import Floats, Labels, subsample


class CachedEmbedder(SpeakerEmbedder):
    """The embedder of `--embedding-model`. The vectors of the default segments are a stream, which stages keep."""

    def __init__(self, meeting: FrontEnd) -> None:
        self.meeting = meeting
        self.embedder = open_embedder(meeting.signal, meeting.region, meeting.settings.embeddings.embedding_model)
        self.model_id = self.embedder.model_id
        self.dimension = self.embedder.dimension

    def embed(self, frame_sets: Sequence[Labels]) -> Floats:
        return self.embedder.embed(frame_sets)

    def embed_segments(self, segments: Segments) -> Floats:
        if np.array_equal(self.meeting.cache.segments.frame_segments, segments.frame_segments):
            return self.meeting.cache.local_vectors
        return self.embedder.embed_segments(segments)


def create_embedder(meeting: FrontEnd) -> SpeakerEmbedder:
    """Return the embedder of `--use-xvectors` or `--embedding-model`, or else the built-in one."""
    if meeting.input.xvectors:
        return PrecomputedEmbedder(meeting.input.xvectors, len(subsample(meeting.region)))
    if meeting.settings.embeddings.is_external:
        return CachedEmbedder(meeting)
    return BuiltinEmbedder(meeting.cache.embedding)


def extract_frame_features(meeting: FrontEnd, segmentation: Segmentation) -> FrameFeatures:
    return FrameFeatures(
        meeting.cache.speech_frames,
        pair_frames(segmentation.counts),
        pair_frames(meeting.cache.loudness).mean(axis=1),
        meeting.cache.embedding,
        extract_cepstra(meeting),
        pair_frames(meeting.cache.spatial).mean(axis=1),
    )


def extract_cepstra(meeting: FrontEnd) -> Floats:
    """Return (40 ms frames, dims): the cepstra of the first 10 ms of speech in each frame."""
    speech = np.pad(meeting.speech, (0, -meeting.frames % FRAME_STEP)).reshape(-1, FRAME_STEP)
    frames = FRAME_STEP * np.arange(len(speech)) + speech.argmax(axis=1)
    if meeting.input.features is not None:
        return meeting.input.features[frames]
    return compute_cepstra(meeting.signal, meeting.speech, meeting.settings.features, frames)
