"""The audio for a meeting's page: the system's input signal, recomputed by the same front end."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from logging.handlers import BufferingHandler

from diarkit.audio.blocks import Audio
from diarkit.audio.decode import FILE_CHANGED_MESSAGE
from diarkit.audio.source import compute_fingerprint, is_missing, open_entry, open_microphones
from diarkit.config import Settings
from diarkit.core.lazy import lazy_property
from diarkit.errors import AudioError
from diarkit.formats.origin import compute_digest
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.report.sound import AudioSummary, BeamformerChannels, compute_peaks
from diarkit.timeline import SAMPLE_RATE, Region
from diarkit.version import VERSION


@dataclass(frozen=True)
class ReportAudioSource:
    mics: dict[str, str]
    settings: Settings
    uem: list[Region] | None = None
    wav: str = ""  # the signal that a stage stored, used if a microphone's file is missing
    track_names: Sequence[str] = ()  # where the microphones hold one person each
    first_clock: bool | None = None  # as for the front end
    beamformed: bool = True  # whether the system is known to have made this signal, with these delays and weights

    @lazy_property
    def signal_digest(self) -> str:
        """A digest of everything that determines the signal. `load_audio` verifies that it is still current."""
        files = [compute_fingerprint(entry) for entry in (*self.mics.values(), self.wav)]
        layout = [self.track_names, self.first_clock]
        return compute_digest([VERSION, list(self.mics.values()), files, vars(self.settings.signal), self.uem, layout])[
            :8
        ]

    def load_audio(self) -> tuple[Audio, AudioSummary]:
        expected_digest = self.signal_digest
        with _capture_warnings() as warnings, limit_threads():
            if self.wav and any(map(is_missing, self.mics.values())) and not is_missing(self.wav):
                signal = open_entry(next(iter(self.mics)), self.wav)
                channels = None
            else:
                given = MeetingInput(partial(open_microphones, self.mics), self.uem, self.track_names, self.first_clock)
                front_end = FrontEnd(given, self.settings)
                signal = front_end.signal
                channels = _get_channels(front_end) if self.beamformed else None
        if replace(self).signal_digest != expected_digest:
            raise AudioError(FILE_CHANGED_MESSAGE)
        return signal, AudioSummary(signal.samples / SAMPLE_RATE, compute_peaks(signal), channels, warnings)


def _get_channels(front_end: FrontEnd) -> BeamformerChannels | None:
    """Return the beamformer's delays and weights; None for one channel, or for tracks, which are only mixed."""
    beam = front_end.audio.beam
    if front_end.input.track_names or beam.weights.shape[1] == 1 or not beam.signal.samples:
        return None
    names = [front_end.mics.get_channel_name(index) or "left out" for index in range(front_end.mics.channels)]
    return BeamformerChannels(names, beam.delays, beam.weights, beam.reference, beam.step)


@contextmanager
def _capture_warnings() -> Iterator[list[str]]:
    """Capture the multichannel warnings for the page. They were already logged during diarization."""
    logger = logging.getLogger("diarkit.multichannel")
    handler = BufferingHandler(sys.maxsize)
    warnings: list[str] = []
    propagate = logger.propagate
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield warnings
        warnings += [record.getMessage() for record in handler.buffer if record.levelno >= logging.WARNING]
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate
