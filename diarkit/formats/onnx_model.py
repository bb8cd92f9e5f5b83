"""Pretrained ONNX models: finding them on disk or on the Hugging Face hub, and running them on one thread."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from diarkit.audio.files import get_file_state
from diarkit.errors import InputError
from diarkit.timeline import Floats

log = logging.getLogger(__name__)

DEFAULT_MODEL_FILE = "onnx/model.onnx"


def locate_model(name: str, flag: str) -> Path:
    """Resolve `name`: a file, a directory with one model, or `owner/model[/file.onnx][@revision]` on the hub.

    A hub model is downloaded only once. `flag` is the option to name in error messages.
    """
    path = Path(name)
    if path.is_file():
        return path.absolute()
    if path.is_dir():
        default_path = path / DEFAULT_MODEL_FILE
        candidates = [default_path] if default_path.is_file() else sorted(path.glob("*.onnx"))
        if len(candidates) != 1:
            raise InputError(
                f"{flag}: {path} holds {len(candidates)} .onnx files and no {DEFAULT_MODEL_FILE}; name the file"
            )
        return candidates[0].absolute()
    hub_path, _, revision = name.partition("@")
    parts = hub_path.split("/", 2)
    # A mistyped path is not sent to the hub.
    if len(parts) < 2 or parts[0] in ("", ".", "..", "~") or Path(parts[0]).is_dir() or parts[1].endswith(".onnx"):
        raise InputError(f"{flag}: no file or folder {name}; a model on the hub is named as owner/model")
    return _fetch_from_hub("/".join(parts[:2]), parts[2] if parts[2:] else DEFAULT_MODEL_FILE, revision or None, flag)


def _fetch_from_hub(repository: str, file: str, revision: str | None, flag: str) -> Path:
    if not find_spec("huggingface_hub"):
        raise InputError(f"fetching {repository} needs diarkit's extra `neural`: pip install huggingface_hub")
    import huggingface_hub as hub
    from huggingface_hub.constants import HF_HUB_OFFLINE

    manual_download_hint = f"download it and give its directory as {flag}"
    try:
        cached_path = hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(cached_path, str):
            return Path(cached_path)
        if not HF_HUB_OFFLINE:
            log.warning("fetching %s of %s from the Hugging Face hub, once; no audio is sent", file, repository)
            headers = {"user-agent": "diarkit"}  # the default would list the installed packages
            with disable_hub_telemetry():
                return Path(hub.hf_hub_download(repository, file, revision=revision, token=False, headers=headers))
    except Exception as error:  # whose type depends on the hub's version, and on its HTTP library
        raise InputError(
            f"cannot fetch {file} of {repository} from the Hugging Face hub ({type(error).__name__}); check the name "
            f"and the network; or, as for a gated or private model, {manual_download_hint}"
        ) from None
    raise InputError(
        f"{file} of {repository} is not in Hugging Face's cache, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids "
        f"fetching it; unset that for one run, or {manual_download_hint}"
    )


@contextmanager
def disable_hub_telemetry() -> Iterator[None]:
    """Set the hub's constant directly: it reads HF_HUB_DISABLE_TELEMETRY at import, which may have happened."""
    from huggingface_hub import constants

    previous_value = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = previous_value


class OnnxModel:
    """A model with one input, of which the first output is used. `expected` describes it in error messages."""

    def __init__(self, path: str, expected: str) -> None:
        self.path = path
        self.expected = expected
        self._session = self._call_runtime(_get_cached_session, path, get_file_state(path))
        self.input_name: str = self._call_runtime(lambda: self._session.get_inputs()[0].name)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, inputs: Floats) -> Floats:
        feed = {self.input_name: np.ascontiguousarray(inputs, np.float32)}
        return self._call_runtime(self._session.run, None, feed)[0]

    def make_error(self, reason: str) -> InputError:
        return InputError(f"{self.path}: {reason}; expected {self.expected}")

    def _call_runtime(self, function: Any, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            raise self.make_error(" ".join(str(error).split())[:200]) from None


@lru_cache(maxsize=2)
def _get_cached_session(path: str, state: object) -> Any:
    """Return a session for `path`. `state`, the file's size and modification time, is only part of the cache key."""
    return create_session(path)


def create_session(model: str | bytes, weights: Mapping[str, Floats] | None = None) -> Any:
    """Open the ONNX file or serialized graph `model`. `weights` are those that the graph declares as external."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the import alone would store a device id, and queue events to upload
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a caller that had imported it already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in (weights or {}).items()}
    if values:
        options.add_external_initializers(list(values), list(values.values()))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
