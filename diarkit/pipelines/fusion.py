"""`fusion` and `neural`, which differ only in their segmenter and their default embedder."""

import logging
from dataclasses import dataclass

import numpy as np

from diarkit.clustering.clusterer import Clusterer, VbxClusterer
from diarkit.clustering.segments import Segments
from diarkit.clustering.statistics import EmbeddedSegments
from diarkit.config import Bounds
from diarkit.core.diarization import Diarization
from diarkit.embedding.embedder import FRAME_STEP, SpeakerEmbedder
from diarkit.features.transforms import l2_normalize
from diarkit.pipelines.back_end import restore_speakers, run_back_end
from diarkit.pipelines.feature_cache import group_frames
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.inputs import (
    create_embedder,
    extract_frame_features,
)
from diarkit.resegmentation.binarization import binarize_posteriors, remove_short_segments
from diarkit.resegmentation.local_speakers import interpolate_local_speakers
from diarkit.resegmentation.resegmenter import Resegmenter, TargetSpeakerResegmenter
from diarkit.sad.segmenter import SEGMENTATION, Segmenter
from diarkit.timeline import SUBSAMPLING, Floats, Mask, split_range, subsample, upsample

log = logging.getLogger(__name__)

BLOCK_FRAMES = 30_000  # of 20 ms, binarized at a time


@dataclass(frozen=True)
class Pipeline:
    """The parts that diarize one meeting."""

    segmenter: Segmenter
    embedder: SpeakerEmbedder
    clusterer: Clusterer
    resegmenter: Resegmenter

    @classmethod
    def from_settings(cls, meeting: FrontEnd) -> "Pipeline":
        embedder = create_embedder(meeting)
        constants = meeting.model.constants[embedder.calibration]
        clusterer = VbxClusterer(constants, meeting.settings.decisions.merge_threshold)
        return cls(meeting.cache.segmenter, embedder, clusterer, TargetSpeakerResegmenter(meeting.model.resegmenter))

    def diarize(self, meeting: FrontEnd, bounds: Bounds) -> Diarization:
        log.info("embedding: %s, %d dimensions", self.embedder.model_id, self.embedder.dimension)
        segmentation = self.segmenter(meeting)
        features = extract_frame_features(meeting, segmentation)
        segments = self.embedder.split_segments(group_frames(features.speech, segmentation), bounds.least)
        embeddings = self.embedder.embed_segments(segments)
        embedded = EmbeddedSegments.from_features(segments, embeddings, features)
        labels, posteriors = run_back_end(features, embedded, self.clusterer, self.resegmenter, bounds)
        if segmentation.windows:
            name = "spatial_local_speaker_weight" if features.has_spatial else "local_speaker_weight"
            weight = meeting.model.constants[SEGMENTATION][name]
            posteriors = interpolate_local_speakers(segmentation.windows, posteriors, weight)
        restore_speakers(posteriors, labels, bounds.least)
        activity, posteriors = decide_activity(meeting, posteriors)
        return Diarization.of(activity, posteriors, average_embeddings(segments, embeddings, activity))


def diarize(meeting: FrontEnd, bounds: Bounds) -> Diarization:
    return Pipeline.from_settings(meeting).diarize(meeting, bounds)


def decide_activity(meeting: FrontEnd, posteriors: Floats) -> tuple[Mask, Floats]:
    """Return the (10 ms frames, speakers) decisions and posteriors. Given speech is all labelled, and nothing else."""
    shape = meeting.frames, posteriors.shape[1]
    # By columns, so that the blocks in which a speaker is absent take no memory.
    activity = np.zeros(shape, bool, order="F")
    upsampled = np.zeros(shape, np.float32, order="F")
    allowed = meeting.speech if meeting.is_speech_binding else meeting.region
    for start, stop in split_range(0, len(subsample(allowed)), BLOCK_FRAMES):
        speakers = np.flatnonzero(posteriors[start:stop].any(axis=0))
        if len(speakers):
            frames = slice(SUBSAMPLING * start, SUBSAMPLING * stop)
            block = upsample(posteriors[start:stop, speakers], len(allowed[frames])) * allowed[frames, None]
            speech = allowed[frames] if meeting.is_speech_binding else None
            exclusive = meeting.settings.speakers.exclusive
            activity[frames, speakers] = binarize_posteriors(block, meeting.settings.decisions, exclusive, speech)
            upsampled[frames, speakers] = block
    remove_short_segments(activity, meeting.is_speech_binding)
    return activity, upsampled


def embed_speakers(meeting: FrontEnd, activity: Mask) -> Floats:
    """Return a unit vector for each speaker of the (10 ms frames, speakers) `activity`."""
    embedder = create_embedder(meeting)
    segments = embedder.split_segments(group_frames(meeting.cache.speech_frames, meeting.cache.segmenter(meeting)))
    return average_embeddings(segments, embedder.embed_segments(segments), activity)


def average_embeddings(segments: Segments, embeddings: Floats, activity: Mask) -> Floats:
    """Return the normalized mean of the segments' `embeddings` for each speaker, weighted by their common frames.

    A speaker who is in no segment gets the mean of all.
    """
    weights = segments.sum_frames(activity[::FRAME_STEP]) + 1e-6
    return l2_normalize(weights.T @ l2_normalize(embeddings))
