"""The recordings that `diarkit run` exports or shows, and the format of its output file."""

from collections.abc import Mapping
from pathlib import Path

from diarkit.audio.source import read_entry_duration
from diarkit.errors import InputError
from diarkit.formats.exports import EXPORTS, ExportFormat, RecordingTurns, TurnsByRecording, find_export_format
from diarkit.stages.task import TaskResult

MicrophonesByMeeting = Mapping[str, dict[str, str]]


def select_export_format(output: Path, meetings: MicrophonesByMeeting) -> ExportFormat:
    """Return the format for the suffix of `output`, RTTM by default. Raise an error if it cannot be written there."""
    export = find_export_format(output) or EXPORTS["rttm"]
    if len(meetings) > 1 and not export.is_multi_recording:
        raise InputError(
            f"{output}: {export.description} holds one meeting, not {len(meetings)}; "
            "write an RTTM, and then use `diarkit convert --out-dir`"
        )
    export.check_replaceable(output)
    return export


def make_recordings(meetings: MicrophonesByMeeting, results: Mapping[str, TaskResult]) -> TurnsByRecording:
    return {
        meeting_id: RecordingTurns(result.turns, _read_duration(meetings[meeting_id]))
        for meeting_id, result in results.items()
    }


def _read_duration(mics: Mapping[str, str]) -> float:
    """Return the seconds in the header of a single file, else 0. A file written to a pipe may have no duration."""
    first, *others = mics.values()
    return 0.0 if others else read_entry_duration(first) or 0.0
