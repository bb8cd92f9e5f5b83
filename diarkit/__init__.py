"""Speaker diarization for meetings. Names are imported on first use, so that the command line starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diarkit.errors import AudioError, Cancelled, DiarkitError, FailedMeetings, InputError, OutputError, SettingsError
from diarkit.version import VERSION as __version__

if TYPE_CHECKING:
    from diarkit.api.attribute import attribute, to_transcript
    from diarkit.api.convert import convert
    from diarkit.api.diarize import beamform, diarize, run_stage, to_annotation, to_rttm
    from diarkit.api.enrol import enrol
    from diarkit.api.link import link
    from diarkit.api.report import write_report
    from diarkit.api.score import score
    from diarkit.api.separate import separate
    from diarkit.api.utterances import utterances
    from diarkit.api.voiceprints import (
        list_enrolments,
        list_voiceprints,
        remove_enrolment,
        remove_voiceprint,
        rename_voiceprint,
    )
    from diarkit.audio.blocks import Audio
    from diarkit.config import Bounds, SadSettings
    from diarkit.config.keywords import Keywords
    from diarkit.core.diarization import Diarization
    from diarkit.datadir.reader import DataDir
    from diarkit.pipelines.front_end import FrontEnd
    from diarkit.pipelines.online.live import Live
    from diarkit.sad.hearing import Hearing
    from diarkit.scoring.significance import significance
    from diarkit.stages.label_sets import from_annotation
    from diarkit.timeline import Mask, Turn

__all__ = [
    "Audio", "AudioError", "Bounds", "Cancelled", "DataDir", "Diarization", "DiarkitError", "FailedMeetings",
    "FrontEnd", "Hearing", "InputError", "Keywords", "Live", "Mask", "OutputError", "SadSettings", "SettingsError",
    "Turn", "__version__", "attribute", "beamform", "convert", "diarize", "enrol", "from_annotation", "link",
    "list_enrolments", "list_voiceprints", "remove_enrolment", "remove_voiceprint", "rename_voiceprint", "run_stage",
    "score", "separate", "significance", "to_annotation", "to_rttm", "to_transcript", "utterances", "write_report",
]  # fmt: skip

_MODULE_BY_NAME = {
    "DataDir": "datadir.reader",
    "Diarization": "core.diarization",
    "Audio": "audio.blocks",
    "FrontEnd": "pipelines.front_end",
    "Hearing": "sad.hearing",
    "Live": "pipelines.online.live",
    "Keywords": "config.keywords",
    **dict.fromkeys(["Bounds", "SadSettings"], "config"),
    **dict.fromkeys(["Mask", "Turn"], "timeline"),
    "from_annotation": "stages.label_sets",
    "significance": "scoring.significance",
    "utterances": "api.utterances",
    "attribute": "api.attribute",
    "convert": "api.convert",
    "enrol": "api.enrol",
    "link": "api.link",
    **dict.fromkeys(["list_voiceprints", "remove_voiceprint", "rename_voiceprint"], "api.voiceprints"),
    **dict.fromkeys(["list_enrolments", "remove_enrolment"], "api.voiceprints"),
    "score": "api.score",
    "separate": "api.separate",
    "to_transcript": "api.attribute",
    "write_report": "api.report",
}


if not TYPE_CHECKING:  # otherwise a type checker would accept any attribute

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'diarkit' has no attribute {name!r}")
        return getattr(import_module(f"diarkit.{_MODULE_BY_NAME.get(name, 'api.diarize')}"), name)


def __dir__() -> list[str]:
    return __all__
