"""The embeddings of a meeting's speakers, and the names of those who are enrolled. This runs after any system."""

from collections.abc import Iterable, Sequence

import numpy as np

from diarkit.config import Settings
from diarkit.core.diarization import Diarization
from diarkit.embedding.embedder import FRAME_STEP
from diarkit.embedding.pretrained import AudioEmbedder, load_embedder
from diarkit.features.frame_embeddings import embed_frames
from diarkit.features.transforms import l2_normalize
from diarkit.formats.rttm import sanitize_field
from diarkit.identification.enrolled_speakers import MIN_NAME_POSTERIOR, EnrolledSpeakers
from diarkit.identification.scores import SpeakerEmbeddings, assign_one_to_one
from diarkit.pipelines.front_end import FrontEnd
from diarkit.timeline import FRAME_RATE, Floats, Labels, Mask, RatedTurn, Turn, turns_to_activity

EXCERPT_FRAMES = 75  # of 40 ms
MAX_EXCERPT_COUNT = 16  # for each speaker


def get_frame_embeddings(meeting: FrontEnd, enrolled: EnrolledSpeakers | None = None) -> Floats:
    """Embed the frames with the network of the `enrolled` voiceprints, nearly always the one the system has run."""
    if enrolled is None or enrolled.uses_network(meeting.model.embedding):
        return meeting.cache.embedding
    return embed_frames(meeting.cache.levels, enrolled.network)


def embed_activity(meeting: FrontEnd, activity: Mask, enrolled: EnrolledSpeakers | None = None) -> SpeakerEmbeddings:
    """Embed each column of the (10 ms frames, speakers) `activity`, from where that speaker alone is active.

    With `--embedding-model`, the vectors are fused ones, unless `enrolled` has no embeddings by that model.
    """
    frame_embeddings = get_frame_embeddings(meeting, enrolled)
    is_active = activity[FRAME_STEP // 2 :: FRAME_STEP][: len(frame_embeddings)]
    is_single = is_active.sum(axis=1) == 1
    speaker_frames = [np.flatnonzero(column & is_single) for column in is_active.T]
    sums = [frame_embeddings[frames].sum(axis=0, dtype=np.float32) for frames in speaker_frames]
    vectors = l2_normalize(np.array(sums).reshape(-1, frame_embeddings.shape[1]))
    embedder = select_external_embedder(meeting.settings, enrolled)
    if embedder:
        embedder = embedder.bind_audio(meeting.signal, meeting.region)
        vectors = np.hstack([vectors, embed_excerpts(embedder, speaker_frames)])
    return SpeakerEmbeddings(
        vectors, np.array([len(frames) * FRAME_STEP / FRAME_RATE for frames in speaker_frames], np.float32)
    )


def select_external_embedder(settings: Settings, enrolled: EnrolledSpeakers | None = None) -> AudioEmbedder | None:
    """Return the embedder of `--embedding-model`, if there is one and it is that of any `enrolled` people."""
    embedder = load_embedder(settings.embeddings.embedding_model) if settings.embeddings.is_external else None
    return embedder if embedder and (enrolled is None or enrolled.external_model == embedder.fingerprint) else None


def embed_excerpts(embedder: AudioEmbedder, speaker_frames: Sequence[Labels]) -> Floats:
    """Return a unit vector for each speaker, from excerpts that are spread over their 40 ms frames; zero for none."""
    excerpts = []
    speakers = []
    for speaker, frames in enumerate(speaker_frames):
        parts = np.array_split(frames, max(len(frames) // EXCERPT_FRAMES, 1)) if len(frames) else []
        for index in np.linspace(0, len(parts) - 1, min(len(parts), MAX_EXCERPT_COUNT)).round().astype(int):
            excerpts.append((FRAME_STEP * parts[index][:, None] + np.arange(FRAME_STEP)).ravel())
            speakers.append(speaker)
    membership = np.arange(len(speaker_frames))[:, None] == np.array(speakers, np.intp)
    return l2_normalize(membership.astype(np.float32) @ l2_normalize(embedder.embed(excerpts)))


def embed_labelled_speakers(
    meeting: FrontEnd, turns: Iterable[Turn], speakers: Sequence[str], enrolled: EnrolledSpeakers | None = None
) -> SpeakerEmbeddings:
    """Embed `speakers` from their `turns`, excluding overlap with any other turn and frames outside the UEM."""
    turns = list(turns)
    all_speakers = list(dict.fromkeys([*speakers, *(speaker for _, _, speaker in turns)]))
    activity = turns_to_activity(turns, all_speakers, meeting.frames) & meeting.region[:, None]
    return SpeakerEmbeddings(*(part[: len(speakers)] for part in embed_activity(meeting, activity, enrolled)))


def assign_names(meeting: FrontEnd, result: Diarization, enrolled: EnrolledSpeakers) -> Diarization:
    """Give enrolled people their names, with the probability of each. The turns do not change."""
    if not (result.speakers and enrolled.names):
        return result
    activity = turns_to_activity(result, result.speakers, meeting.frames)
    probabilities = enrolled.compute_posteriors(embed_activity(meeting, activity, enrolled))
    person_indices = assign_one_to_one(probabilities, MIN_NAME_POSTERIOR)
    names = [speaker if meeting.input.track_names else "" for speaker in result.speakers]
    confidences = {}
    for column in np.flatnonzero(person_indices >= 0):
        name = enrolled.names[person_indices[column]]
        other_names = [*names[:column], *names[column + 1 :]]
        if sanitize_field(name) not in map(sanitize_field, other_names):  # another person's track may have that name
            names[column] = name
            confidences[name] = float(probabilities[column, person_indices[column]])
    named_result = Diarization.of(activity, result.posteriors, result.embeddings, names)
    named_result[:] = [
        RatedTurn.from_turn(turn, name_confidence=confidences.get(turn.speaker)) for turn in named_result
    ]
    return named_result
