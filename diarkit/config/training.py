"""Settings of `diarkit train`, which no stage takes."""

from dataclasses import dataclass
from typing import Literal

from diarkit.config.setting import make_field


@dataclass(frozen=True)
class TrainingSettings:
    """Training fusion"""

    parts: Literal["all", "listener", "embedding", "scores"] = make_field(
        "all",
        "listener: the speech and overlap detector; embedding: the speaker embedding; scores: the calibration and "
        "the resegmenter; all: listener and scores, or with --utterances, listener and embedding. The rest are copied.",
    )
    utterances: bool = make_field(
        False, "DATA holds utterances of one speaker each, named in utt2spk, and needs no rttm."
    )
    from_scratch: bool = make_field(False, "Start from random weights, not from the built-in model or --start.")
    steps: int = make_field(2000, "Batches for each network.", 1)
    max_minutes: float = make_field(0.0, "Shorten each network's schedule to this time; 0 for no limit.")

    @property
    def trained_parts(self) -> tuple[str, ...]:
        """`parts`, with `all` expanded."""
        if self.parts != "all":
            return (self.parts,)
        return "listener", "embedding" if self.utterances else "scores"
