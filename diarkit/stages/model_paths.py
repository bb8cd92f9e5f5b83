"""Locate and test pretrained models and plugins before any job starts, so that jobs need no network."""

import logging
from pathlib import Path

from diarkit.config import Options, Settings
from diarkit.config.clustering import BUILTIN_EMBEDDING
from diarkit.config.plugins import validate_plugins
from diarkit.errors import InputError
from diarkit.formats.onnx_model import locate_model
from diarkit.identification.voiceprints import read_voiceprints
from diarkit.sad.segmentation import DEFAULT_SEGMENTATION_MODEL, open_segmenter

log = logging.getLogger(__name__)

NEURAL_EMBEDDING = "campplus"


def resolve_model_paths(options: Options, uses_embeddings: bool = True) -> Options:
    """Return `options` with the path of each pretrained model in place of its name."""
    settings = Settings.from_options(options)
    paths = {}
    validate_plugins(settings)
    is_neural = settings.system.system == "neural"
    if is_neural or settings.sad.sad == "neural":
        paths["segmentation_model"] = str(
            locate_model(settings.sad.segmentation_model or DEFAULT_SEGMENTATION_MODEL, "--segmentation-model")
        )
        open_segmenter(paths["segmentation_model"])
    if settings.embeddings.is_external:
        from diarkit.embedding.pretrained import locate_embedding

        paths["embedding_model"] = locate_embedding(settings.embeddings.embedding_model)
    elif is_neural and uses_embeddings and not (settings.embeddings.embedding_model or settings.given.use_xvectors):
        paths["embedding_model"] = locate_default_embedding()
    if settings.speakers.voiceprints:
        read_voiceprints(Path(settings.speakers.voiceprints))
    return {**options, **paths}


def locate_default_embedding() -> str:
    from diarkit.embedding.pretrained import locate_embedding

    try:
        return locate_embedding(NEURAL_EMBEDDING)
    except InputError as error:
        log.warning(
            "%s is unavailable, so the built-in embedding is used, as with --embedding-model %s: %s",
            *(NEURAL_EMBEDDING, BUILTIN_EMBEDDING, error),
        )
        return BUILTIN_EMBEDDING
