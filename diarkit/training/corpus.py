"""Read a labelled data directory for training, in memory that does not grow with the corpus."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

from diarkit.audio.source import open_microphones
from diarkit.config import Settings
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting
from diarkit.parallel.pool import parallel_map
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.timeline import SUBSAMPLING, Floats, Mask, regions_to_mask

FrameExtractor = Callable[[FrontEnd], dict[str, Floats]]  # (frames, dims) features for each part of a model


def get_labelled_meetings(data: DataDir) -> list[Meeting]:
    if not any(meeting.reference and meeting.reference.turns for meeting in data.meetings.values()):
        raise InputError(f"{data.path}: training needs the reference here, as `rttm`")
    return [meeting for meeting in data.meetings.values() if meeting.reference]


def build_reference_front_end(meeting: Meeting, settings: Settings) -> FrontEnd:
    """Return the meeting's front end, with the speech regions and turns of its reference."""
    turns = meeting.reference.turns if meeting.reference else []
    speech = [turn[:2] for turn in turns]
    return FrontEnd(
        MeetingInput(partial(open_microphones, meeting.mics), meeting.uem, speech=speech, reference=turns), settings
    )


def compute_reference_activity(meeting: FrontEnd) -> Mask:
    """Return the reference as a (20 ms frames, speakers) mask, with the speakers sorted by name."""
    turns = meeting.input.reference or []
    speakers = sorted({turn.speaker for turn in turns})
    speaker_regions = [[turn[:2] for turn in turns if turn.speaker == speaker] for speaker in speakers]
    columns = [regions_to_mask(regions, meeting.frames)[::SUBSAMPLING] for regions in speaker_regions or [[]]]
    return np.stack(columns, axis=1)


def sample_frames(
    data: DataDir, settings: Settings, extract: FrameExtractor, max_frames: int, nj: int
) -> dict[str, Floats]:
    """Return at most `max_frames` evenly spaced frames for each model part, with an equal quota for each meeting."""
    meetings = get_labelled_meetings(data)
    meetings = meetings[:: math.ceil(len(meetings) / max_frames)]
    sample_meeting = partial(
        _sample_meeting, settings=settings, extract=extract, frame_quota=max_frames // len(meetings)
    )
    parts = defaultdict(list)
    for sample in parallel_map(sample_meeting, meetings, nj):
        for name, frames in sample.items():
            parts[name].append(frames)
    return {name: np.concatenate(frames) for name, frames in parts.items()}


def _sample_meeting(
    meeting: Meeting, settings: Settings, extract: FrameExtractor, frame_quota: int
) -> dict[str, Floats]:
    with limit_threads():
        parts = extract(build_reference_front_end(meeting, settings))
    return {
        name: frames[np.linspace(0, len(frames) - 1, min(frame_quota, len(frames)), dtype=int)]
        for name, frames in parts.items()
    }
