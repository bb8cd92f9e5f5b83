"""One track per person: no clustering is needed, but each track's speaker must be distinguished from crosstalk."""

import logging
from collections import defaultdict

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.audio.views import concatenate_excerpts
from diarkit.config import Bounds
from diarkit.core.diarization import Diarization
from diarkit.models.viterbi import decode_viterbi
from diarkit.multichannel.crosstalk.activity import estimate_direct_speech
from diarkit.multichannel.crosstalk.leakage import find_leaks, find_unisolated_pairs
from diarkit.multichannel.mixing import mix_channels
from diarkit.pipelines.adjacent_tracks import DiarizeFunction, diarize_adjacent_tracks
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.resegmentation.binarization import remove_short_segments
from diarkit.timeline import (
    HOP_SAMPLES,
    Floats,
    Labels,
    Mask,
    find_spans,
    mask_to_regions,
    split_range,
    to_frames,
    upsample,
)

log = logging.getLogger(__name__)

# The fraction of a track's spectrum that crosstalk does not explain, above which its speaker is probably active.
UNEXPLAINED_FRACTION_THRESHOLD = 0.0025
MAX_FRAME_SCORE = 8.0  # above that threshold, in multiples of it
SWITCH_COST = 16.0  # of a turn's boundary, in the same unit
MAX_PAUSE_FRAMES = to_frames(0.5)  # speech that belongs to no track is a pause between turns, if it is no longer
# For detecting a second speaker on a track: the most audio that is diarized, and the least speech that counts.
SAMPLE_SPEECH_FRAMES = to_frames(180)
SAMPLE_NOISE_FRAMES = to_frames(45)
MIN_SECOND_SPEAKER_FRAMES = to_frames(8)
MIN_SECOND_SPEAKER_FRACTION = 0.2


def diarize(meeting: FrontEnd, bounds: Bounds, system: DiarizeFunction) -> Diarization:
    """Label each track's speaker. `system` is run only on adjacent tracks, and to detect several speakers on one."""
    tracks = meeting.audio.tracks
    # 1. Score each track by what the other tracks do not explain.
    leaks = find_leaks(tracks.envelopes, tracks.recorded)
    scores = (
        estimate_direct_speech(tracks.channels, tracks.envelopes, leaks, tracks.recorded)
        / UNEXPLAINED_FRACTION_THRESHOLD
    )
    # 2. Detect speech in the mix and, since mixing adds up the noise, on the best track.
    track_speech = np.stack([_detect_track_speech(meeting, track) for track in range(len(tracks.names))], axis=1)
    best_tracks = upsample(_decode_scores(scores), meeting.frames)
    speech = meeting.speech
    if not meeting.input.is_speech_given:
        speech = speech | track_speech[np.arange(meeting.frames), best_tracks]
    # 3. A turn is speech with a score above the threshold. Where levels are ambiguous, the position decides.
    is_unexplained = [_decode_scores(np.stack([0 * column + 1, column], axis=1)) == 1 for column in scores.T]
    activity = upsample(np.stack(is_unexplained, axis=1), meeting.frames) & track_speech & speech[:, None]
    for track, frame_mask in diarize_adjacent_tracks(meeting, find_unisolated_pairs(leaks), system).items():
        activity[:, track] = frame_mask
    # 4. The remaining speech goes to the best track.
    _assign_remaining_speech(activity, best_tracks, track_speech, speech, meeting.input.is_speech_given)
    _warn_about_tracks(meeting, activity, bounds, system)
    if meeting.settings.speakers.exclusive:
        activity = _remove_overlap(activity, scores)
    remove_short_segments(activity, meeting.input.is_speech_given)
    return Diarization.of(activity, names=tracks.names)


def _detect_track_speech(meeting: FrontEnd, track: int) -> Mask:
    envelope = meeting.audio.tracks.envelopes[track]
    signal = mix_channels(meeting.audio.tracks.channels[track], np.array([envelope.level * envelope.has_activity]))
    return _create_front_end(meeting, signal).speech


def _create_front_end(meeting: FrontEnd, signal: Audio) -> FrontEnd:
    return FrontEnd(MeetingInput(lambda: signal, meeting.input.uem, model=meeting.input.model), meeting.settings)


def _decode_scores(scores: Floats) -> Labels:
    return decode_viterbi(np.minimum(scores, 1 + MAX_FRAME_SCORE), switch_cost=SWITCH_COST)


def _assign_remaining_speech(
    activity: Mask, best_tracks: Labels, track_speech: Mask, speech: Mask, is_speech_given: bool
) -> None:
    """Add to `activity` the `speech` that no track has.

    Detected speech must also be in the best track's `track_speech`, or it may be the tail of an echo. Given speech is
    all kept.
    """
    for start, stop in find_spans(speech & ~activity.any(axis=1)):
        edges = [edge for edge in (start - 1, stop) if 0 <= edge < len(speech) and activity[edge].any()]
        if is_speech_given and edges and stop - start <= MAX_PAUSE_FRAMES:
            middle = (start + stop) // 2
            activity[start:middle, activity[edges[0]].argmax()] = True
            activity[middle:stop, activity[edges[-1]].argmax()] = True
        elif is_speech_given or stop - start > MAX_PAUSE_FRAMES:
            indices = np.arange(start, stop), best_tracks[start:stop]
            activity[indices] = track_speech[indices] | is_speech_given


def _remove_overlap(activity: Mask, scores: Floats) -> Mask:
    log_scores = np.where(activity, np.log1p(upsample(scores, len(activity))), np.float32(-1e4))
    is_speech = activity.any(axis=1)
    exclusive_activity = np.zeros_like(activity)
    exclusive_activity[is_speech, decode_viterbi(log_scores[is_speech], switch_cost=2 * SWITCH_COST)] = True
    return exclusive_activity


def _warn_about_tracks(meeting: FrontEnd, activity: Mask, bounds: Bounds, system: DiarizeFunction) -> None:
    is_single = activity.sum(axis=1) == 1
    for track, name in enumerate(meeting.audio.tracks.names):
        if not activity[:, track].any():
            log.warning("track %s has no speech of its own: it is silent, or holds only what other tracks hold", name)
        elif _has_several_speakers(meeting, track, activity[:, track] & is_single, system):
            log.warning(
                "track %s seems to hold several voices, all under its name; to tell them apart, run it as a plain file",
                name,
            )
    speaker_count = int(activity.any(axis=0).sum())
    if not bounds.least <= speaker_count <= bounds.most:
        log.warning(
            "the number of speakers asked for cannot be met: each track is one, and %d hold speech", speaker_count
        )


def _has_several_speakers(meeting: FrontEnd, track: int, speech: Mask, system: DiarizeFunction) -> bool:
    """Run `system` on a sample of the track's non-overlapped `speech` and of its noise."""
    if speech.sum() < 2 * MIN_SECOND_SPEAKER_FRAMES:
        return False
    is_sampled = _sample_excerpts(speech, SAMPLE_SPEECH_FRAMES) | _sample_excerpts(~meeting.speech, SAMPLE_NOISE_FRAMES)
    sample_spans = [(start * HOP_SAMPLES, stop * HOP_SAMPLES) for start, stop in find_spans(is_sampled)]
    level = meeting.audio.tracks.envelopes[track].level
    sample = _create_front_end(
        meeting,
        mix_channels(concatenate_excerpts(meeting.audio.tracks.channels[track], sample_spans), np.array([level])),
    )
    sample = sample.replace_input(uem=None, speech=mask_to_regions(speech[is_sampled]), is_speech_given=True)
    speaker_seconds: dict[str, float] = defaultdict(float)
    for start, end, speaker in system(sample, Bounds()):
        speaker_seconds[speaker] += end - start
    frame_counts = np.sort([to_frames(seconds) for seconds in speaker_seconds.values()])
    min_frames = max(MIN_SECOND_SPEAKER_FRAMES, MIN_SECOND_SPEAKER_FRACTION * frame_counts.sum())
    return bool(frame_counts[:-1].sum() >= min_frames)


def _sample_excerpts(frame_mask: Mask, max_frames: int) -> Mask:
    """Return about `max_frames` of `frame_mask` at most, in excerpts of up to 5 s from all over the meeting."""
    candidates = [excerpt for span in find_spans(frame_mask) for excerpt in split_range(*span, to_frames(5))]
    step = max(1, -(-int(frame_mask.sum()) // max_frames))
    is_sampled = np.zeros_like(frame_mask)
    for start, stop in candidates[::step]:
        is_sampled[start:stop] = True
    return is_sampled
