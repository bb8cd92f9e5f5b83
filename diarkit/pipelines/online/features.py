"""The features of the last few seconds, relative to levels and directions that were estimated from earlier audio."""

from dataclasses import replace

import numpy as np

from diarkit.audio.blocks import InMemoryAudio, Samples
from diarkit.clustering.segments import label_runs
from diarkit.config import Settings
from diarkit.features.bands import BAND_COUNT, compute_gain, compute_log_bands, estimate_frame_powers
from diarkit.features.frame_embeddings import STRIDE, embed_frames
from diarkit.features.frame_features import FrameFeatures, find_single_speaker_frames, pair_frames
from diarkit.features.levels import Levels
from diarkit.features.transforms import l2_normalize
from diarkit.models.frame_network import FrameNetwork
from diarkit.multichannel.channel_stats import compute_channel_stats
from diarkit.multichannel.spatial_features import SpatialProjection, fit_spatial_projection
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.inputs import extract_frame_features
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.pipelines.naming import select_external_embedder
from diarkit.pipelines.online.buffer import FRAME_SAMPLES, SpeechBuffer, StreamFrames
from diarkit.sad.segmenter import segment_with_detector
from diarkit.timeline import Floats, subsample

LEVEL_FRAME_COUNT = 750  # from which a level is estimated
MIN_INVERSE_CORRELATION = 0.5
LEVEL_STEP = 2  # 40 ms frames between those, so that they span a minute


class OnlineFeatureExtractor:
    """`voiceprint_network` is a second embedding to run, for voiceprints that the model's did not make."""

    def __init__(self, settings: Settings, voiceprint_network: FrameNetwork | None) -> None:
        self.settings = settings
        self.voiceprint_network = voiceprint_network
        self.embedder = select_external_embedder(settings)
        self._polarities: Floats | None = None  # until there is speech to estimate them from
        self._directions: SpatialProjection | None = None
        self._recent_levels = np.zeros((0, 1 + BAND_COUNT), np.float32)  # each frame's power, then that of its bands
        self._speech_levels = self._recent_levels

    def extract_features(self, samples: Samples) -> StreamFrames:
        """Return the frames of (channels, samples), which fill whole frames.

        The signal is the mean of the channels. A beamformer needs delays that a short window cannot estimate, and a
        channel that has been silent so far may be the next to have speech.
        """
        polarities = estimate_polarities(samples) if self._polarities is None else self._polarities
        signal = InMemoryAudio((polarities @ samples / len(samples)).astype(np.float32)[None])
        frame_count = samples.shape[1] // FRAME_SAMPLES
        region = np.ones(STRIDE * frame_count, bool)
        past_levels = np.concatenate([self._recent_levels, self._speech_levels])
        power = estimate_frame_powers(signal, region)
        gain = np.float32(compute_gain(np.append(past_levels[:, 0], power[:: STRIDE * LEVEL_STEP])))
        bands = compute_log_bands(signal, region, float(gain))
        past_bands = np.log1p(gain * past_levels[:, 1:])
        levels = Levels.from_history(bands, past_bands[: len(self._recent_levels)], past_bands, STRIDE * LEVEL_STEP)
        streams = {"levels": levels, "spatial": np.zeros((len(region), 0), np.float32)}
        window = FrontEnd(MeetingInput(lambda: signal, signal=signal, streams=streams), self.settings)
        features = extract_frame_features(window, segment_with_detector(window))
        if self._directions:
            spatial = self._directions.extract_features(InMemoryAudio(samples), subsample(window.speech))
            features = replace(features, spatial=pair_frames(spatial).mean(axis=1))
        voiceprint_embeddings = np.zeros((frame_count, 0), np.float16)
        return StreamFrames(
            audio=(samples if len(samples) > 1 else samples[:0]).reshape(-1, frame_count, FRAME_SAMPLES).swapaxes(0, 1),
            power=power[::STRIDE],
            band_powers=np.expm1(bands[::STRIDE], dtype=np.float32) / gain,
            **vars(features),
            voiceprint_embeddings=(
                embed_frames(levels, self.voiceprint_network) if self.voiceprint_network else voiceprint_embeddings
            ),
            external_embeddings=self._embed_segments(window, features),
            emitted_labels=np.full(frame_count, -1),
            cluster_labels=np.full(frame_count, -1),
        )

    def _embed_segments(self, window: FrontEnd, features: FrameFeatures) -> Floats:
        """Return the external embedding of the segment that each frame lies in, or zero."""
        if self.embedder is None:
            return np.zeros((len(features), 0), np.float16)
        vectors = np.zeros((1, self.embedder.dimension), np.float32)
        if not features.speech.any():
            return vectors.repeat(len(features), axis=0).astype(np.float16)
        segments = self.embedder.split_segments(
            label_runs(find_single_speaker_frames(features.speech, features.counts))
        )
        embeddings = self.embedder.bind_audio(window.signal, window.region).embed_segments(segments)
        return np.vstack([l2_normalize(embeddings), vectors])[segments.frame_segments].astype(np.float16)

    def update_recent_levels(self, frames: StreamFrames) -> None:
        """Add `frames` that are final, with or without speech."""
        levels = np.concatenate([self._recent_levels, _sample_levels(frames, LEVEL_STEP)])
        self._recent_levels = levels[-LEVEL_FRAME_COUNT:]

    def set_speech_levels(self, frames: StreamFrames) -> None:
        """Keep the level of the buffered speech, however long the silence after it."""
        self._speech_levels = _sample_levels(frames, len(frames) // LEVEL_FRAME_COUNT + LEVEL_STEP)

    def update_directions(self, buffer: SpeechBuffer) -> None:
        """Fit the spatial features to the speech in `buffer`, and recompute those that it holds."""
        frames = StreamFrames.concatenate(buffer.blocks)
        mics = InMemoryAudio(frames.samples)
        region = np.ones(mics.frames, bool)
        stats = compute_channel_stats(mics, region)
        self._polarities = stats.polarity.astype(np.float32) * stats.polarity[0]
        directions, spatial = fit_spatial_projection(
            mics, region, frames.speech.repeat(mics.frames // len(frames)), stats
        )
        self._directions = directions and replace(
            directions, curves=directions.curves.with_audio(InMemoryAudio(mics.read(0, 0)))
        )
        buffer.replace_array("spatial", pair_frames(spatial).mean(axis=1))


def estimate_polarities(samples: Samples) -> Floats:
    """Return -1 for each channel that would cancel the first one in their mean, and 1 for the others."""
    norms = np.linalg.norm(samples, axis=1)
    return np.where(samples @ samples[0] < -MIN_INVERSE_CORRELATION * norms * norms[0], -1, 1).astype(np.float32)


def _sample_levels(frames: StreamFrames, step: int) -> Floats:
    return np.column_stack([frames.power[::step], frames.band_powers[::step]]).astype(np.float32)
