"""The streams, the speech detectors and the systems, one line each. docs/extending.md says how to add one.

Detectors and systems name their functions, which are imported lazily, so that `--help` can list them without NumPy.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

PLUGIN_NAME_PATTERN = re.compile(
    r"\w+(\.\w+)*:\w+(\.\w+)*"
)  # `module:function`, in place of a detector's or a system's name

Options = Mapping[str, Any]  # values by setting name, across all groups
# The component-specific settings, or groups, that a system or a detector reads. With None, no option is rejected.
UsedSettings = tuple[str, ...] | None


class StreamSpec(NamedTuple):
    """A feature stream, which is computed once per meeting, and which stages store and reuse.

    It is the attribute of `FeatureCache` that has its name.
    """

    archive: str  # `<archive>.ark` and `.scp` hold one matrix for each meeting; with "", it is not stored
    dependencies: tuple[str, ...]  # "signal", "speech" or other streams: the archive is reused while all are unchanged
    model_setting: str = ""  # the setting that names its model, in addition to the speech detectors' models


class Detector(NamedTuple):
    function: str
    summary: str  # for --help
    reads: UsedSettings = None
    streams: tuple[str, ...] = ()  # those that `diarkit sad` stores


class System(NamedTuple):
    function: str
    preset: Options  # overrides of the dataclasses' defaults
    reads: UsedSettings = None
    streams: tuple[str, ...] = ()  # those that `diarkit features` stores
    embedding_function: str = (
        ""  # a function from a meeting and its (frames, speakers) mask to (speakers, dims), if it has one
    )

    @property
    def uses_spatial_features(self) -> bool:
        return "spatial" in self.streams


STREAMS = {
    "delays": StreamSpec("delays", ("signal",)),
    "weights": StreamSpec("weights", ("signal",)),
    "levels": StreamSpec("", ("signal",)),
    "detector": StreamSpec("heard", ("levels",)),
    "embedding": StreamSpec("embedding", ("levels",)),
    "loudness": StreamSpec("loudness", ("levels",)),
    "segmentation": StreamSpec("local", ("signal",)),
    "spatial": StreamSpec("space", ("speech", "detector", "embedding")),
    "segments": StreamSpec("", ("speech", "detector", "segmentation")),
    "local_vectors": StreamSpec("local_vectors", ("segments",), "embedding_model"),
    "xvectors": StreamSpec("", ("local_vectors",)),
}
BEAM_STREAMS = "delays", "weights"  # `diarkit beamform` stores them for the user; no stage reads them

_ENERGY_SETTINGS = "energy_on", "energy_off", "energy_range"

DETECTORS = {
    "energy": Detector("diarkit.sad.energy:detect_by_energy", "ICSI's energy detector", _ENERGY_SETTINGS),
    "hmm": Detector("diarkit.sad.trained:detect_by_hmm", "ICSI's GMM-HMM", ("speech_bias",)),
    "lia": Detector("diarkit.sad.trained:detect_by_adaptation", "GMM-HMM with MAP adaptation", ("speech_bias",)),
    "listener": Detector("diarkit.sad.segmenter:detect_with_detector", "the built-in TDNN", (), ("detector",)),
    "neural": Detector(
        "diarkit.sad.segmenter:detect_with_powerset",
        "pyannote segmentation-3.0",
        ("window_layers",),
        ("detector", "segmentation"),
    ),
    "none": Detector("diarkit.sad.hearing:select_whole_region", "all frames are speech", ()),
}

_LFCC_PRESET = {"scale": "linear", "num_ceps": 21, "skip_c0": False, "frame_length": 20.0}
_DELAY_SETTINGS = "delay_reference", "delay_window", "delay_median", "max_delay"
_UNSMOOTHED_PRESET = {"min_speech": 0.1, "min_silence": 0.1, "padding": 0.0}

SYSTEMS = {
    "icsi": System("diarkit.pipelines.icsi:diarize", {}, reads=("bottom_up",)),
    "lia": System(
        "diarkit.pipelines.lia:diarize",
        {"signal": "sum", "sad": "lia", **_LFCC_PRESET},
        reads=("top_down", *_DELAY_SETTINGS),
    ),
    "fusion": System(
        "diarkit.pipelines.fusion:diarize",
        {"sad": "listener", **_UNSMOOTHED_PRESET},
        reads=("decisions", "use_xvectors", "embeddings"),
        streams=("spatial", "embedding", "loudness", "local_vectors"),
        embedding_function="diarkit.pipelines.fusion:embed_speakers",
    ),
    "neural": System(
        "diarkit.pipelines.fusion:diarize",
        {"sad": "neural", **_UNSMOOTHED_PRESET},
        reads=("decisions", "use_xvectors", "embeddings", "window_layers"),
        streams=("spatial", "embedding", "loudness", "local_vectors"),
        embedding_function="diarkit.pipelines.fusion:embed_speakers",
    ),
}


def get_detector_spec(name: str) -> Detector:
    return DETECTORS.get(name) or Detector(name, "")


def get_system_spec(name: str) -> System:
    """Return the catalogue entry `name`. A plugin system gets fusion's preset, and so its speech detector."""
    return SYSTEMS.get(name) or System(name, SYSTEMS["fusion"].preset)
