"""The view of a meeting that a speech detector gets."""

from typing import Any, Protocol

from diarkit.audio.blocks import Audio
from diarkit.config import SadSettings
from diarkit.models.fusion_model import FusionModel
from diarkit.timeline import Mask


class Hearing(Protocol):
    """Each attribute and stream is computed on first access."""

    @property
    def signal(self) -> Audio: ...
    @property
    def region(self) -> Mask: ...
    @property
    def model(self) -> FusionModel: ...
    def stream(self, name: str) -> Any: ...


def select_whole_region(meeting: Hearing, settings: SadSettings) -> Mask:
    return meeting.region
