"""Trained models: an `.npz` of plain arrays, with a JSON header that says what each part was trained on."""

import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from diarkit.config.setting import format_flag
from diarkit.errors import InputError
from diarkit.formats.output_files import replace_with_backup

FORMAT_VERSION = 3
BUILTIN_MODEL_DIRECTORY = Path(__file__).parents[1] / "data"
# The parts of a `fusion` model.
DETECTOR = "listener"
EMBEDDER = "embedding"
RESEGMENTER = "resegmenter"

Constants = dict[str, dict[str, float]]  # by section, then by name


@dataclass(frozen=True)
class ModelFile:
    kind: str  # as in `diarkit train KIND`
    features: dict[str, dict[str, Any]]  # the feature settings of each part
    arrays: dict[str, np.ndarray]  # by `part/name`
    inputs: dict[str, dict[str, int]] = field(default_factory=dict)  # by network: each input's name and width, in order
    constants: Constants = field(default_factory=dict)  # fitted parameters other than the weights
    path: str = ""

    def get_part(self, name: str, features: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Return the arrays of one part, which must have been trained on these `features`."""
        if name not in self.features:
            raise InputError(f"{self.path}: the model has no part {name!r}; train it with `diarkit train {self.kind}`")
        for setting, value in features.items():
            trained = self.features[name].get(setting)
            if trained != value:
                raise InputError(
                    f"{self.path}: the model was trained with {format_flag(setting)}={trained}, and the features have "
                    f"{value}; train one that fits with `diarkit train {self.kind}`"
                )
        return {key.removeprefix(f"{name}/"): array for key, array in self.arrays.items() if key.startswith(f"{name}/")}


def read_model(path: Path) -> ModelFile:
    """Read a model file of any released format, unmigrated. `models.fusion_model` migrates old `fusion` models."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        if header["version"] > FORMAT_VERSION:
            raise InputError(f"{path}: a model of format {header['version']}, from a later diarkit; upgrade to use it")
        inputs = _convert_values(header.get("inputs", {}), int)  # format 1 has neither
        constants = _convert_values(header.get("constants", {}), float)
        model = ModelFile(header["kind"], dict(header["features"]), arrays, inputs, constants, str(path))
        is_finite = all(np.isfinite(array).all() for array in arrays.values())
        is_finite &= all(math.isfinite(value) for section in constants.values() for value in section.values())
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (AttributeError, EOFError, KeyError, OverflowError, TypeError, ValueError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a model that `diarkit train` wrote") from None
    if not is_finite:
        raise InputError(f"{path}: the model holds NaN or infinity; train it again")
    return model


def _convert_values(table: Any, number_type: type) -> dict[str, dict[str, Any]]:
    return {key: {name: number_type(value) for name, value in values.items()} for key, values in table.items()}


def find_model(kind: str, path: str) -> ModelFile:
    """Read the user's model if `path` is not empty, else the shipped one."""
    model = read_model(Path(path) if path else BUILTIN_MODEL_DIRECTORY / f"{kind}.npz")
    if model.kind != kind:
        raise InputError(f"{path}: a model from `diarkit train {model.kind}`, where one from `train {kind}` is needed")
    return model


def write_model(path: Path, model: ModelFile) -> None:
    header = {name: getattr(model, name) for name in ("kind", "features", "inputs", "constants")}
    arrays: dict[str, Any] = {"header": np.array(json.dumps({"version": FORMAT_VERSION, **header})), **model.arrays}
    with replace_with_backup(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **arrays)
