"""Runs the system that the settings name. The command line, the stages and the Python API all call this."""

import logging
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

import numpy as np

from diarkit.config import SYSTEMS, Bounds
from diarkit.config.catalogue import get_system_spec
from diarkit.config.plugins import load_plugin
from diarkit.core.diarization import Diarization
from diarkit.errors import InputError
from diarkit.pipelines import multitrack
from diarkit.pipelines.confidence import CONFIDENCE, add_confidences
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.naming import assign_names
from diarkit.timeline import Mask, to_seconds

log = logging.getLogger(__name__)

# Imported here and not on first use, so that the thread limit applies to every BLAS that a system loads.
SYSTEM_FUNCTIONS: dict[str, Callable[[FrontEnd, Bounds], Diarization | Mask]] = {
    name: resolve_name(system.function) for name, system in SYSTEMS.items()
}


def run_system(meeting: FrontEnd, bounds: Bounds) -> Diarization:
    """Diarize the meeting with the system that its settings name, within the bounds on the number of speakers."""
    result = _find_speakers(meeting, bounds)
    if meeting.enrolled_speakers:
        result = assign_names(meeting, result, meeting.enrolled_speakers)
    if (
        result
        and bounds.most > 1
        and not meeting.input.track_names
        and get_system_spec(meeting.settings.system.system).embedding_function
    ):
        add_confidences(result, meeting.cache.embedding, meeting.model.constants[CONFIDENCE])
    return result


def _find_speakers(meeting: FrontEnd, bounds: Bounds) -> Diarization:
    name = meeting.settings.system.system
    if not meeting.speech.any():
        log.warning("no speech found")
        return Diarization.of(np.zeros((meeting.frames, 0), bool))
    if meeting.input.track_names:
        return multitrack.diarize(meeting, bounds, partial(_call_system, name))
    if bounds.most == 1:
        activity = meeting.speech[:, None]
        function_name = get_system_spec(name).embedding_function
        embeddings = resolve_name(function_name)(meeting, activity) if function_name else None
        return Diarization.of(activity, embeddings=embeddings)
    result = _call_system(name, meeting, bounds)
    speaker_count = len(result.speakers)
    if speaker_count < bounds.least:
        seconds = to_seconds(int(meeting.speech.sum()))
        log.warning(
            "%d speakers were asked for, but %.2f s of speech yield only %d", bounds.least, seconds, speaker_count
        )
    return result


def _call_system(name: str, meeting: FrontEnd, bounds: Bounds) -> Diarization:
    """Call the system `name`. One that makes hard decisions may return just their (frames, speakers) mask."""
    result = (SYSTEM_FUNCTIONS.get(name) or load_plugin(name))(meeting, bounds)
    if isinstance(result, Diarization):
        return result
    activity = np.asarray(result)
    if activity.ndim != 2 or len(activity) != meeting.frames or activity.dtype != bool:
        raise InputError(
            f"the system {name} gave {activity.dtype} {activity.shape}; "
            f"it must give a Diarization, or booleans of ({meeting.frames} frames, speakers)"
        )
    return Diarization.of(activity)
