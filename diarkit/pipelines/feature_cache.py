"""What is computed from a meeting's audio: its speech, its cepstra, and the streams of config/catalogue.py."""

import logging
from functools import partial
from typing import Any

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.clustering.segments import SEGMENT_FRAMES, Segments, label_runs
from diarkit.config import Settings
from diarkit.config.catalogue import STREAMS
from diarkit.core.lazy import lazy_property
from diarkit.embedding.pretrained import open_embedder
from diarkit.features.cepstra import compute_cepstra
from diarkit.features.frame_embeddings import embed_frames, select_frames
from diarkit.features.frame_features import find_single_speaker_frames, pair_frames
from diarkit.features.levels import MINUTE_FRAMES, Levels
from diarkit.models.fusion_model import FusionModel, load_fusion_model
from diarkit.multichannel.delay_features import compute_delay_features
from diarkit.multichannel.dropouts import find_dropouts, impute_dropouts
from diarkit.multichannel.spatial_features import compute_spatial_features
from diarkit.pipelines.meeting_audio import MeetingAudio
from diarkit.resegmentation.local_speakers import group_by_local_speaker
from diarkit.sad.detectors import detect_speech
from diarkit.sad.overlap import run_detector
from diarkit.sad.segmentation import open_segmenter, run_segmentation_model
from diarkit.sad.segmenter import Segmentation, Segmenter, segment_with_detector, segment_with_powerset
from diarkit.timeline import Floats, Labels, Mask, regions_to_mask, split_range, subsample, to_samples, upsample

log = logging.getLogger(__name__)


class FeatureCache:
    """Each attribute is computed on first access, unless the input supplies it. A stream is the attribute of its name.

    It is also the `Hearing` that a speech detector gets.
    """

    def __init__(self, audio: MeetingAudio, settings: Settings) -> None:
        self.audio = audio
        self.settings = settings
        vars(self).update(audio.input.streams)

    def stream(self, name: str) -> Any:
        """Return the stream `name` of `STREAMS`. Those that have an archive are matrices."""
        if name not in STREAMS:
            raise KeyError(name)
        return getattr(self, name)

    def get_computed_streams(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in STREAMS}

    @property
    def signal(self) -> Audio:
        return self.audio.signal

    @property
    def region(self) -> Mask:
        return self.audio.region

    @lazy_property
    def model(self) -> FusionModel:
        """The networks and constants of `fusion`."""
        return self.audio.input.model or load_fusion_model(self.settings.sad.fusion_model)

    @property
    def segmenter(self) -> Segmenter:
        return segment_with_powerset if self.settings.system.system == "neural" else segment_with_detector

    @lazy_property
    def speech(self) -> Mask:
        given = self.audio.input
        if given.speech is None:
            speech = detect_speech(self, self.settings.sad)
        else:
            speech = regions_to_mask(given.speech, self.audio.frames) & self.region
        if given.has_features is None:
            return speech
        uncovered_count = int((speech & ~given.has_features).sum())
        if uncovered_count:
            log.warning("%d frames of speech have no features in feats.scp, and are left out", uncovered_count)
        return speech & given.has_features

    @property
    def speech_frames(self) -> Mask:
        """The 40 ms frames that hold any speech."""
        return subsample(subsample(self.speech))

    @lazy_property
    def features(self) -> Floats:
        """(frames, dims) on the meeting's grid: cepstra, then any delays. Only the rows of speech count."""
        if self.audio.input.features is not None:
            return self.audio.input.features
        delay_weight = self.settings.delays.delay_weight
        columns = []
        if delay_weight < 1:
            columns.append(compute_cepstra(self.signal, self.speech, self.settings.features))
        if delay_weight == 1 or (delay_weight and self.audio.mics.channels > 1):
            max_lag = to_samples(self.settings.signal.max_delay)
            columns.append(compute_delay_features(self.audio.mic_array, self.speech, max_lag, self.settings.delays))
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    @lazy_property
    def delays(self) -> Floats:
        """(windows, channels): the beamformer's."""
        return self.audio.beam.delays

    @lazy_property
    def weights(self) -> Floats:
        """(windows, channels): the beamformer's."""
        return self.audio.beam.weights

    @lazy_property
    def levels(self) -> Levels:
        """The log mel bands of each 20 ms frame, the input of both the detector and the embedding network."""
        return Levels.from_audio(self.signal, subsample(self.region))

    @lazy_property
    def detector(self) -> Floats:
        """(20 ms frames, 3): the posteriors of no, one and several speakers."""
        return run_detector(self.levels, subsample(self.region), self.model.detector)

    @lazy_property
    def embedding(self) -> Floats:
        """(40 ms frames, dims): the built-in speaker embedding."""
        return embed_frames(self.levels, self.model.embedding)

    @lazy_property
    def segmentation(self) -> Floats:
        """(20 ms frames, layers * 7): the segmentation model's posterior of each set of local speakers."""
        model = open_segmenter(self.settings.sad.segmentation_model)
        return run_segmentation_model(self.signal, self.region, model, self.settings.sad.window_layers)

    @lazy_property
    def loudness(self) -> Floats:
        """(20 ms frames, bands): the log power above the noise, in a few wide bands."""
        blocks = split_range(0, len(self.levels.bands), MINUTE_FRAMES)
        return np.concatenate([self.levels.compute_loudness(slice(*block)) for block in blocks])

    @lazy_property
    def spatial(self) -> Floats:
        """(20 ms frames, dims): the spatial features, which have no columns where there is one microphone."""
        mics = self.audio.mics
        speech = self.speech
        stats = self.audio.channel_stats
        gaps = find_dropouts(mics, stats)
        if gaps is None:
            return compute_spatial_features(mics, self.region, speech, stats)
        stream = compute_spatial_features(mics, self.region, speech & ~upsample(gaps, self.audio.frames), stats)
        is_single = self.detector[:, 1] > 0.5
        return impute_dropouts(stream, gaps, subsample(speech), is_single, partial(select_frames, self.embedding))

    @lazy_property
    def segments(self) -> Segments:
        """Those that `--embedding-model` embeds."""
        return Segments.from_groups(group_frames(self.speech_frames, self.segmenter(self)), SEGMENT_FRAMES)

    @lazy_property
    def local_vectors(self) -> Floats:
        """(segments, dims): their embeddings by `--embedding-model`; empty without one."""
        settings = self.settings.embeddings
        if not settings.is_external:
            return np.zeros((0, 0), np.float32)
        return open_embedder(self.signal, self.region, settings.embedding_model).embed_segments(self.segments)

    @lazy_property
    def xvectors(self) -> list[tuple[Labels, Floats]]:
        """The same, each with the 40 ms frames of its segment."""
        vectors = self.local_vectors
        return list(zip(self.segments.list_frames(), vectors, strict=True)) if len(vectors) else []


def group_frames(speech: Mask, segmentation: Segmentation) -> Labels:
    """Group the 40 ms frames of single-speaker `speech`: by local speaker if there are any, and otherwise in runs."""
    is_single = find_single_speaker_frames(speech, pair_frames(segmentation.counts))
    return group_by_local_speaker(segmentation.windows, is_single) if segmentation.windows else label_runs(is_single)
