"""One step of online diarization: from the last few seconds of audio to the speakers of the frames that are due."""

import numpy as np

from diarkit.audio.blocks import Samples
from diarkit.clustering.clusterer import VbxClusterer
from diarkit.clustering.segments import FRAME_SECONDS
from diarkit.config import Settings
from diarkit.embedding.embedder import FRAME_STEP
from diarkit.features.transforms import l2_normalize
from diarkit.identification.enrolled_speakers import MIN_NAME_POSTERIOR, EnrolledSpeakers
from diarkit.identification.scores import SpeakerEmbeddings, assign_one_to_one
from diarkit.models.fusion_model import CLUSTERING, GENERIC_CLUSTERING, load_fusion_model
from diarkit.pipelines.naming import select_external_embedder
from diarkit.pipelines.online.buffer import SpeechBuffer, StreamFrames
from diarkit.pipelines.online.features import OnlineFeatureExtractor
from diarkit.pipelines.online.speakers import OnlineSpeakers
from diarkit.resegmentation.binarization import binarize_posteriors, remove_short_segments
from diarkit.resegmentation.resegmenter import TargetSpeakerResegmenter
from diarkit.timeline import SUBSAMPLING, Mask

# The buffer is clustered hundreds of times. A false split in any of them gives out a label for good, while a false
# merge is undone by a later one. With spatial features, false splits are too rare for that to pay.
SINGLE_CHANNEL_MERGE_OFFSET = -2.0
# The time of a clustering grows with the buffer. Its budget is counted in frames, so that no clock affects the result.
CREDIT_PER_FRAME = 80
CLUSTERING_OVERHEAD_FRAMES = 500
MAX_SAVED_CLUSTERINGS = 4
# The directions are fitted again after this share of new speech, or after so many frames of it.
DIRECTION_GROWTH = 0.5
MAX_DIRECTION_INTERVAL_FRAMES = 750
# A speaker is tested after every clustering, and one acceptance is final. Those count as so many independent tests.
NAME_TRIAL_COUNT = 10


class OnlineDiarizationState:
    def __init__(self, channel_count: int, settings: Settings, enrolled: EnrolledSpeakers | None) -> None:
        model = load_fusion_model(settings.sad.fusion_model)
        self.settings = settings
        self.enrolled = enrolled
        self.channel_count = channel_count
        voiceprint_network = enrolled.network if enrolled and not enrolled.uses_network(model.embedding) else None
        self.extractor = OnlineFeatureExtractor(settings, voiceprint_network)
        self.buffer = SpeechBuffer()
        merge_offset = SINGLE_CHANNEL_MERGE_OFFSET if channel_count == 1 else 0
        constants = model.constants[GENERIC_CLUSTERING if settings.embeddings.is_external else CLUSTERING]
        self.clusterer = VbxClusterer(constants, settings.decisions.merge_threshold + merge_offset)
        self.resegmenter = TargetSpeakerResegmenter(model.resegmenter)
        self.speakers: OnlineSpeakers | None = None
        self.recognized_names: dict[int, tuple[str, float]] = {}  # by label: enrolled name and posterior
        self._has_external_voiceprints = bool(enrolled and select_external_embedder(settings, enrolled))
        self._label_count = 0
        self._credit = 0
        self._speech_frame_count = 0
        self._speech_frames_at_clustering = 0
        self._speech_frames_at_directions = 0

    def diarize_window(self, samples: Samples, due_frames: slice) -> tuple[Mask, list[int]]:
        """Return (10 ms frames, speakers) for the 40 ms `due_frames` of `samples`, and the label of each column."""
        window = self.extractor.extract_features(samples)
        final_frames = window[due_frames]
        self._credit = min(self._credit + CREDIT_PER_FRAME * len(final_frames), MAX_SAVED_CLUSTERINGS * self._cost)
        activity = np.zeros((FRAME_STEP * len(final_frames), 0), bool)
        labels = np.zeros(0, np.intp)
        if final_frames.speech.any() or (self.speakers and window.speech.any()):
            speakers, window_clusters = self._find_speakers(window, due_frames.start)
            clusters, posteriors = self.resegmenter.run_network(speakers.models, window.features, window_clusters)
            activity = binarize_posteriors(posteriors, self.settings.decisions, self.settings.speakers.exclusive)
            activity = activity.repeat(SUBSAMPLING, axis=0)
            remove_short_segments(activity)
            activity = activity[FRAME_STEP * due_frames.start : FRAME_STEP * due_frames.stop]
            labels = speakers.labels[clusters]
            frame_activity = activity[::FRAME_STEP]
            is_single = frame_activity.sum(axis=1) == 1
            final_frames.emitted_labels = np.where(is_single, labels[frame_activity.argmax(axis=1)], -1)
            final_frames.cluster_labels = final_frames.emitted_labels.copy()
            self._speech_frame_count += int(final_frames.speech.sum())
        self.extractor.update_recent_levels(final_frames)
        self.buffer.append(final_frames)
        return activity, labels.tolist()

    def update_models(self) -> None:
        """Do the work that no output waits for: refit to the speech that has arrived since the last time."""
        new_frame_count = self._speech_frame_count - self._speech_frames_at_directions
        interval = min(DIRECTION_GROWTH * self._speech_frames_at_directions, MAX_DIRECTION_INTERVAL_FRAMES)
        has_new_speech = self._speech_frame_count > self._speech_frames_at_clustering
        if self.channel_count > 1 and new_frame_count > interval:
            self.extractor.update_directions(self.buffer)
            self._speech_frames_at_directions = self._speech_frame_count
            self._cluster_buffer()
        elif has_new_speech and self._credit >= (MAX_SAVED_CLUSTERINGS - 1) * self._cost:
            self._cluster_buffer()

    @property
    def _cost(self) -> int:
        return len(self.buffer) + CLUSTERING_OVERHEAD_FRAMES

    def _find_speakers(self, window: StreamFrames, first_new_frame: int) -> tuple[OnlineSpeakers, np.ndarray]:
        """Return the speakers, clustered again if `window` has a new one, and the cluster of its frames or -1."""
        window_clusters = np.full(len(window), -1)
        new_frames = window[first_new_frame:]
        if self.speakers and not (
            self._credit >= self._cost and self.speakers.has_new_speaker(new_frames.clustering_features)
        ):
            return self.speakers, window_clusters
        speakers = self._cluster_buffer(new_frames)
        window_clusters[first_new_frame:] = speakers.frame_clusters[-len(new_frames) :]
        return speakers, window_clusters

    def _cluster_buffer(self, *new_frames: StreamFrames) -> OnlineSpeakers:
        frames = StreamFrames.concatenate([*self.buffer.blocks, *new_frames], with_audio=False)
        if self.speakers and not frames.speech.any():
            return self.speakers
        bounds = self.settings.speakers.get_bounds()
        self.speakers = OnlineSpeakers.from_frames(frames, self.clusterer, bounds, self._label_count)
        self.buffer.replace_array("cluster_labels", self.speakers.frame_labels)
        self.extractor.set_speech_levels(frames)
        self._label_count = max(self._label_count, self.speakers.labels.max() + 1)
        self._credit = max(self._credit - self._cost, 0)
        self._speech_frames_at_clustering = self._speech_frame_count
        if self.enrolled and self.enrolled.names:
            self._recognize_speakers(self.enrolled, frames, self.speakers)
        return self.speakers

    def _recognize_speakers(self, enrolled: EnrolledSpeakers, frames: StreamFrames, speakers: OnlineSpeakers) -> None:
        """Give each name once, and never withdraw it."""
        membership = (speakers.frame_labels == speakers.labels[:, None]).astype(np.float32)
        embeddings = frames.voiceprint_embeddings if frames.voiceprint_embeddings.size else frames.embeddings
        vectors = l2_normalize(membership @ embeddings)
        if self._has_external_voiceprints:
            vectors = np.hstack([vectors, l2_normalize(membership @ frames.external_embeddings)])
        probabilities = enrolled.compute_posteriors(
            SpeakerEmbeddings(vectors, membership.sum(axis=1) * FRAME_SECONDS), NAME_TRIAL_COUNT
        )
        for row, person in enumerate(assign_one_to_one(probabilities, MIN_NAME_POSTERIOR).tolist()):
            if person >= 0 and all(name != enrolled.names[person] for name, _ in self.recognized_names.values()):
                entry = enrolled.names[person], float(probabilities[row, person])
                self.recognized_names.setdefault(int(speakers.labels[row]), entry)
