"""The networks and fitted constants of `fusion`, `neural` and `live`, from a model file of any released format."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from diarkit.audio.files import get_file_state
from diarkit.errors import InputError
from diarkit.formats.model_file import (
    BUILTIN_MODEL_DIRECTORY,
    DETECTOR,
    EMBEDDER,
    RESEGMENTER,
    Constants,
    ModelFile,
    find_model,
)
from diarkit.models.frame_network import FrameNetwork, compute_model_id
from diarkit.models.legacy_network import DILATIONS_KEY, LegacyNetwork
from diarkit.models.onnx_network import GRAPH_KEY, OnnxNetwork
from diarkit.timeline import SUBSAMPLING

log = logging.getLogger(__name__)

BAND_SETTINGS = {"bands": 64, "window": 768, "low_freq": 40, "high_freq": 7600, "step": SUBSAMPLING}
CALIBRATION_PATH = BUILTIN_MODEL_DIRECTORY / "fusion.json"
# Sections of the constants. That of EMBEDDER has the calibration of voiceprints.
CLUSTERING = "clustering"  # for the model's own embedding
GENERIC_CLUSTERING = "generic_clustering"  # for any other embedding
# Digests of the kernels that 0.2.0 and 0.3.0 shipped. A user's model holds copies of the parts that it did not train.
SUPERSEDED_KERNEL_IDS = {"46ae92fb1cf7", "ad7c435ef9db", "242274fb4532"}


@dataclass(frozen=True)
class FusionModel:
    detector: FrameNetwork
    embedding: FrameNetwork
    resegmenter: FrameNetwork
    constants: Constants

    @property
    def networks(self) -> dict[str, FrameNetwork]:
        return {DETECTOR: self.detector, EMBEDDER: self.embedding, RESEGMENTER: self.resegmenter}

    def to_model_file(self) -> ModelFile:
        networks = self.networks
        arrays = {f"{part}/{name}": array for part in networks for name, array in networks[part].arrays.items()}
        return ModelFile("fusion", dict.fromkeys(networks, BAND_SETTINGS), arrays, constants=self.constants)


def load_network(model: ModelFile, part: str) -> FrameNetwork:
    arrays = model.get_part(part, BAND_SETTINGS)
    source = f"{model.path}: its part {part!r}"
    try:
        return OnnxNetwork(arrays, source) if GRAPH_KEY in arrays else LegacyNetwork(arrays, source)
    except KeyError as error:
        raise InputError(f"{source} lacks the array {error}; train the model again") from None


def load_fusion_model(path: str = "") -> FusionModel:
    """Load the model at `path`, or the shipped one if it is empty. The result is cached until the file changes."""
    return _load_fusion_model(path, get_file_state(path))


@lru_cache(maxsize=4)
def _load_fusion_model(path: str, state: object) -> FusionModel:
    model = find_model("fusion", path)
    if RESEGMENTER not in model.features:
        return _migrate_model(model)
    shipped_constants = json.loads(CALIBRATION_PATH.read_bytes())["constants"]
    for section, values in model.constants.items():
        _check_constant_names(f"{model.path}: its section {section!r}", values, shipped_constants.get(section, {}))
    detector, embedding, resegmenter = (load_network(model, part) for part in (DETECTOR, EMBEDDER, RESEGMENTER))
    return FusionModel(detector, embedding, resegmenter, shipped_constants | model.constants)


def _check_constant_names(source: str, values: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    missing_names = [name for name in expected if name not in values]
    if missing_names:
        raise InputError(f"{source} lacks the constant {missing_names[0]!r}; train the model again")


def _migrate_model(model: ModelFile) -> FusionModel:
    """Put the detector and the embedding that the user trained, in a file of format 1 or 2, into the shipped model.

    The pair scorer and the resegmenter of those formats took inputs that are no longer computed.
    """
    migrated = load_fusion_model()
    kept_parts = []
    if _is_user_trained(model, DETECTOR):
        last_layer = len(model.arrays[f"{DETECTOR}/{DILATIONS_KEY}"]) - 1
        keys = f"{DETECTOR}/kernel{last_layer}", f"{DETECTOR}/bias{last_layer}"
        count_outputs = {key: model.arrays[key][..., :3] for key in keys}  # format 1 has further outputs
        detector = load_network(replace(model, arrays=model.arrays | count_outputs), DETECTOR)
        migrated = replace(migrated, detector=detector)
        kept_parts.append("detector")
    if _is_user_trained(model, EMBEDDER):
        constants = {EMBEDDER: model.constants[EMBEDDER], CLUSTERING: migrated.constants[GENERIC_CLUSTERING]}
        migrated = replace(migrated, embedding=load_network(model, EMBEDDER), constants=migrated.constants | constants)
        kept_parts.append("embedding")
    log.warning(
        "%s is from diarkit 0.3.0 or earlier: %s; run `diarkit train fusion` again to adapt the current networks",
        model.path,
        f"the shipped model is used with its {' and '.join(kept_parts)}" if kept_parts else "the shipped model is used",
    )
    return migrated


def _is_user_trained(model: ModelFile, part: str) -> bool:
    kernels = {key: array for key, array in model.arrays.items() if key.startswith(f"{part}/kernel")}
    return bool(kernels) and compute_model_id(kernels) not in SUPERSEDED_KERNEL_IDS
