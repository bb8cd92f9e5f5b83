"""Tracks of people who sit so close that their levels are almost equal on both. They are diarized as an array."""

from collections.abc import Callable, Sequence

import numpy as np

from diarkit.audio.views import StackedAudio
from diarkit.config import Bounds
from diarkit.core.diarization import Diarization
from diarkit.multichannel.crosstalk.tracks import Tracks
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.timeline import Floats, Mask, subsample, turns_to_activity

DiarizeFunction = Callable[[FrontEnd, Bounds], Diarization]

MIN_LOG_RATIO_DIFFERENCE = 0.7  # nats, by which the power ratio of two tracks differs between their two speakers
MIN_SINGLE_SPEAKER_FRAMES = 100  # of 20 ms


def diarize_adjacent_tracks(
    meeting: FrontEnd, pairs: Sequence[tuple[int, int]], system: DiarizeFunction
) -> dict[int, Mask]:
    """Return the frames of each track's speaker, for those `pairs` of close tracks that prove to have two speakers."""
    from scipy.optimize import linear_sum_assignment

    if not pairs:
        return {}
    mics = StackedAudio([StackedAudio([meeting.audio.tracks.channels[track] for track in np.unique(pairs)])], [""])
    given = meeting.input
    speech = given.speech if given.is_speech_given else None
    array_input = MeetingInput(
        lambda: mics, given.uem, speech=speech, is_speech_given=given.is_speech_given, model=given.model
    )
    array_meeting = FrontEnd(array_input, meeting.settings)
    stats = array_meeting.audio.channel_stats
    if not stats or stats.speech_levels is not None or len(stats.get_spatial_channels()) < 2:
        return {}
    turns = system(array_meeting, Bounds())
    activity, levels = _measure_speaker_levels(
        meeting.audio.tracks, turns_to_activity(turns, turns.speakers, meeting.frames).T
    )
    if len(activity) < 2:
        return {}
    # Centring removes each track's gain and each speaker's loudness.
    centred_levels = levels - levels.mean(axis=0) - levels.mean(axis=1, keepdims=True)
    matched_speakers, matched_tracks = linear_sum_assignment(-centred_levels)
    track_speakers = dict(zip(matched_tracks, matched_speakers, strict=True))
    speaker_tracks = centred_levels.argmax(axis=1)
    speaker_tracks[matched_speakers] = matched_tracks

    def has_two_speakers(first: int, second: int) -> bool:
        if first not in track_speakers or second not in track_speakers:
            return False
        log_ratios = levels[:, second] - levels[:, first]
        return bool(log_ratios[track_speakers[second]] - log_ratios[track_speakers[first]] > MIN_LOG_RATIO_DIFFERENCE)

    return {
        track: activity[speaker_tracks == track].any(axis=0)
        for pair in pairs
        if has_two_speakers(*pair)
        for track in pair
    }


def _measure_speaker_levels(tracks: Tracks, activity: Mask) -> tuple[Mask, Floats]:
    """Return the rows of the (speakers, frames) `activity`, and their (speakers, tracks) mean log power.

    The power is measured where no other speaker is active. Speakers with too few such frames are left out.
    """
    is_single = np.sum(activity, axis=0) == 1
    power = np.array([envelope.total_power + envelope.noise.sum() for envelope in tracks.envelopes])
    kept_rows = []
    levels = []
    for row in activity:
        frames = np.flatnonzero(subsample(row & is_single))
        if len(frames) >= MIN_SINGLE_SPEAKER_FRAMES:
            kept_rows.append(row)
            levels.append(np.log(power[:, frames]).mean(axis=1))
    return np.array(kept_rows), np.array(levels)
