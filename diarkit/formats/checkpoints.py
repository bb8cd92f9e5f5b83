"""Training checkpoints, stored beside the output model."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from diarkit.formats.atomic import write_atomically


@dataclass(frozen=True)
class Checkpoint:
    path: Path

    def read(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None

    def write(self, state: bytes) -> None:
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(state)


@dataclass
class CheckpointStore:
    model_path: Path
    checkpoints: list[Checkpoint] = field(default_factory=list)

    def get_checkpoint(self, training_inputs: Iterable[np.ndarray]) -> Checkpoint:
        """Return the checkpoint named by a digest of `training_inputs`, so that no other run resumes or replaces it."""
        digest = hashlib.sha256()
        for array in training_inputs:
            digest.update(array.ravel().view(np.uint8).data)
        path = self.model_path.with_name(f"{self.model_path.name}.{digest.hexdigest()[:12]}.checkpoint")
        self.checkpoints.append(Checkpoint(path))
        return self.checkpoints[-1]

    def remove_all(self) -> None:
        for checkpoint in self.checkpoints:
            checkpoint.path.unlink(missing_ok=True)
