"""Settings of the clustering. Times are in seconds."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from diarkit.config.setting import make_field, make_model_field, make_paper_field
from diarkit.errors import SettingsError

BUILTIN_EMBEDDING = "builtin"


class Bounds(NamedTuple):
    """The minimum (`least`) and the maximum (`most`) number of speakers in a result."""

    least: int = 1
    most: float = math.inf


@dataclass(frozen=True)
class GivenSettings:
    """External speech and features"""

    speech: Literal["auto", "detect", "reference", "vad"] = make_field(
        "auto", "Take speech from segments if there are any; detect it; or take it from rttm, or from vad.scp."
    )
    oracle_segments: bool = make_field(False, "LIA's oracle experiment: cluster the reference turns by their delays.")
    use_feats: bool = make_field(False, "Cluster the features in feats.scp, which may be external.")
    use_xvectors: bool = make_field(False, "Cluster the x-vectors in xvector.scp, which may be external.")


@dataclass(frozen=True)
class SpeakerSettings:
    """Speakers"""

    num_speakers: int | None = make_field(None, "Exactly this many speakers; overrides reco2num_spk.", 1, 1000)
    min_speakers: int | None = make_field(None, "At least this many speakers.", 1, 1000)
    max_speakers: int | None = make_field(None, "At most this many speakers.", 1)
    exclusive: bool = make_field(False, "One speaker at a time, for ASR; icsi and lia never give more.")
    voiceprints: str = make_field("", "A file from `diarkit enrol`: names the enrolled speakers.")

    def __post_init__(self) -> None:
        minimum = self.min_speakers or 1
        maximum = self.max_speakers or math.inf
        if minimum > maximum:
            raise SettingsError(f"--min-speakers={minimum} is above --max-speakers={maximum}")
        if self.num_speakers and not minimum <= self.num_speakers <= maximum:
            raise SettingsError(f"--num-speakers={self.num_speakers} lies outside --min-speakers and --max-speakers")

    def get_bounds(self, table_count: int | None = None) -> Bounds:
        """Return the bounds for a meeting whose speaker count in reco2num_spk is `table_count`."""
        minimum = self.min_speakers or 1
        maximum = self.max_speakers or math.inf
        count = self.num_speakers or table_count
        if not count:
            return Bounds(minimum, maximum)
        count = int(min(max(count, minimum), maximum))
        return Bounds(count, count)


@dataclass(frozen=True)
class DecisionSettings:
    """Operating points of the fusion and neural systems"""

    speech_threshold: float = make_field(0.5, "Speech threshold on the sum of the speaker posteriors.", 0.05, 0.95)
    overlap_threshold: float = make_field(0.5, "Minimum posterior of a second, overlapping speaker.", 0.05, 1)
    merge_threshold: float = make_field(
        0.0, "Log odds above which two clusters merge; higher gives more speakers.", -50, 50
    )


@dataclass(frozen=True)
class BottomUpSettings:
    """Clustering in the icsi system"""

    initial_clusters: int = make_field(0, "K; with 0, it follows from the amount of speech.", 0, 1000)
    gaussians: int = make_paper_field(5, "Gaussians in each initial cluster.", 1, 256)
    min_duration: float = make_field(2.5, "Minimum segment duration during clustering.", 0.01, 600)
    frame_step: int = make_field(3, "Cluster every n-th frame; adjacent frames overlap and are correlated.", 1, 10)
    shortlist: int = make_field(4, "Cluster pairs scored per merge, most likely first; 0 for all.")
    merge_frames: int = make_field(300, "Maximum frames per Gaussian in merge scores; 0 for all.")
    purify: bool = make_paper_field(True, "Purify the clusters after each of the first K merges.")
    purify_threshold: float = make_field(-150.0, "Merge score below which a segment leaves its cluster.", -math.inf, 0)
    purify_segments: int = make_field(1, "Worst-fitting segments tested in each cluster; 0 for all.")
    last_duration: float = make_field(0.3, "Minimum turn duration in the final decoding; 0 skips it.", 0, 600)
    switch_cost: float = make_field(70.0, "Speaker change penalty in the final decoding, in nats; none across a pause.")


@dataclass(frozen=True)
class EmbeddingSettings:
    """Speaker embeddings in the fusion and neural systems"""

    embedding_model: str = make_model_field(
        "builtin; campplus; an ONNX model of the WeSpeaker or 3D-Speaker kind, as a file, a directory or a hub name; "
        "or module:function. The default is builtin for fusion, and campplus for neural."
    )

    @property
    def is_external(self) -> bool:
        return self.embedding_model not in ("", BUILTIN_EMBEDDING)


@dataclass(frozen=True)
class TopDownSettings:
    """Clustering in the lia system"""

    peak_height: float = make_field(0.7, "Minimum height of a GLR peak above its troughs, in standard deviations.")
    local_threshold: float = make_field(-350.0, "Adjacent segments merge above this log GLR.", -math.inf, 0)
    world_gaussians: int = make_paper_field(128, "Gaussians in the recording's UBM (LIA's world model).", 1, 2048)
    selection: Literal["maximum", "median"] = make_field(
        "median", "Seed: the most likely candidate, or the nearest to the mean."
    )
    seed_duration: float = make_paper_field(3.0, "Shortest segment that can seed a speaker.", 0.1, 600)
    min_new_speaker: float = make_field(6.0, "A new speaker with less speech is rejected.")
    patience: int = make_field(10, "Stop after this many consecutive rejected seeds; 0 tries all, as the paper does.")
    resegment: Literal["none", "once", "twice"] = make_paper_field(
        "twice", "The second pass uses segment-wise normalisation."
    )
    min_speaker: float = make_field(8.0, "Resegmentation removes a speaker with less speech.")
    min_distance: float = make_field(
        0.55, "Resegmentation merges closer speakers, in nats per frame; 0 never, as in the paper."
    )
    world_model: str = make_field("", "A UBM from `diarkit train ubm`, in place of the built-in one.")
