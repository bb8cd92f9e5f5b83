"""A voiceprint file: people's names, an embedding of each recording of them, and the network that made those.

It is an `.npz` like a model file, and holds no audio. With its own network, it stays valid if the shipped one changes.
"""

import hashlib
import json
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from diarkit.errors import InputError, OutputError
from diarkit.formats.atomic import write_atomically
from diarkit.formats.model_file import EMBEDDER, ModelFile
from diarkit.formats.rttm import sanitize_field
from diarkit.parallel.locks import hold_file_lock
from diarkit.timeline import Floats, Labels, Mask, Region, Turn, merge_regions

FORMAT_VERSION = 2  # format 1 holds an embedding of model format 2
KIND = "voiceprints"
MAX_NAME_LENGTH = 100
ARRAY_NAMES = "vectors", "seconds", "owners", "external_vectors"
# The default speaker and channel labels of diarizers and recorders.
PLACEHOLDER_NAME_PATTERN = re.compile(
    r"(?i)(spkr?|speaker|ch|channel|mic|microphone|track|input|headset|lapel)([ _-]?\d+|[ _-][a-z])"
    r"|(spk|speaker)[a-z]|s?\d\d?|<na>|unknown|left|right"
)
DUPLICATE_COSINE = 0.9999  # of two embeddings of the same speech


class EnrolmentSource(NamedTuple):
    label: str  # the meeting's id, or the clip's file name
    audio_digest: str
    regions: list[Region]  # of the person's turns


class Enrolment(NamedTuple):
    """One person in one recording."""

    name: str
    vector: Floats  # the built-in embedding, followed by any external one
    seconds: float
    source: EnrolmentSource | None  # 0.3.0 stored none


@dataclass(frozen=True)
class Voiceprints:
    model: ModelFile  # with the embedding as its only part
    names: list[str]
    vectors: Floats  # (recordings, dims), of unit length
    seconds: Floats  # (recordings,)
    owners: Labels  # (recordings,): indices of the names
    sources: list[EnrolmentSource | None]
    external_vectors: Floats  # (recordings, external dims); zero for a recording that was enrolled without them
    external_model: str = ""  # the fingerprint of that embedding; never loaded, since the file may be untrusted
    path: str = ""

    @classmethod
    def from_model(cls, model: ModelFile, dims: int) -> "Voiceprints":
        """Return empty voiceprints, for vectors of `dims` values by the embedding of this `fusion` model."""
        arrays = {key: array for key, array in model.arrays.items() if key.startswith(f"{EMBEDDER}/")}
        constants = {EMBEDDER: model.constants[EMBEDDER]}
        embedding = ModelFile(KIND, {EMBEDDER: model.features[EMBEDDER]}, arrays, constants=constants)
        vectors = np.zeros((0, dims), np.float32)
        return cls(embedding, [], vectors, np.zeros(0, np.float32), np.zeros(0, np.intp), [], vectors[:, :0])

    @property
    def dims(self) -> int:
        return self.vectors.shape[1]

    @property
    def enrolment_ids(self) -> list[str]:
        return [hashlib.sha256(vector.tobytes()).hexdigest()[:8] for vector in self.vectors]

    @property
    def model_name(self) -> str:
        """A digest of the network's weights."""
        weights = b"".join(self.model.arrays[key].tobytes() for key in sorted(self.model.arrays))
        return f"diarkit-embedding-{hashlib.sha256(weights).hexdigest()[:12]}"

    def find_owner(self, name: str) -> int | None:
        """Return the index of `name`, or None. It may have `_` for its spaces, as in an RTTM."""
        fields = list(map(sanitize_field, self.names))
        field = sanitize_field(unicodedata.normalize("NFC", name))
        return fields.index(field) if field in fields else None

    def check_distinct(self, name: str, ignored_owner: int | None = None) -> None:
        """Raise InputError if `name` differs only in case from that of a person other than `ignored_owner`."""
        for owner, other in enumerate(self.names):
            if owner != ignored_owner and sanitize_field(other).casefold() == sanitize_field(name).casefold():
                raise InputError(
                    f"{name!r} differs only in case from the enrolled {other!r}; "
                    "use that spelling for the same person, or a distinct name for another"
                )

    def with_external_model(self, fingerprint: str, dims: int) -> "Voiceprints":
        if self.external_model == fingerprint:
            return self
        if self.external_vectors.any():
            raise InputError(
                f"{self.path} holds embeddings of {self.external_model!r:.80}, not of {fingerprint!r:.80}; "
                "give that --embedding-model or none, or start a new file"
            )
        external_vectors = np.zeros((len(self.vectors), dims), np.float32)
        return replace(self, external_model=fingerprint, external_vectors=external_vectors)

    def find_duplicates(self, enrolments: Sequence[Enrolment]) -> Mask:
        """Return which stored enrolments are of the same speech as one of `enrolments`, under whatever name."""
        vectors = np.array([enrolment.vector[: self.dims] for enrolment in enrolments])
        return (self.vectors @ vectors.T).max(axis=1) > DUPLICATE_COSINE

    def find_relabelled(self, audio_digest: str, turns: Sequence[Turn]) -> Mask:
        """Return which enrolments from that audio `turns` label anew: most of their speech, or any under their name."""
        is_relabelled = np.zeros(len(self.owners), bool)
        for index, source in enumerate(self.sources):
            if source and source.audio_digest == audio_digest:
                name = sanitize_field(self.names[self.owners[index]])
                same_name_turns = [turn for turn in turns if sanitize_field(turn.speaker) == name]
                is_mostly_covered = compute_coverage(source.regions, turns) > 0.5
                is_relabelled[index] = is_mostly_covered or compute_coverage(source.regions, same_name_turns) > 0
        return is_relabelled

    def add_enrolment(self, enrolment: Enrolment) -> "Voiceprints":
        """Return a copy with `enrolment`, unless its person already has an enrolment of the same speech."""
        owner = self.find_owner(enrolment.name)
        if owner is None:
            self.check_distinct(enrolment.name)
        elif self.find_duplicates([enrolment])[self.owners == owner].any():
            return self
        vector, external_vector = np.split(enrolment.vector, [self.dims])
        external_vector = np.pad(external_vector, (0, self.external_vectors.shape[1] - len(external_vector)))
        return replace(
            self,
            names=[*self.names, enrolment.name] if owner is None else self.names,
            vectors=np.vstack([self.vectors, vector], dtype=np.float32),
            seconds=np.append(self.seconds, np.float32(enrolment.seconds)),
            owners=np.append(self.owners, len(self.names) if owner is None else owner),
            sources=[*self.sources, enrolment.source],
            external_vectors=np.vstack([self.external_vectors, external_vector], dtype=np.float32),
        )

    def select_enrolments(self, indices: Sequence[int] | Labels) -> "Voiceprints":
        """Keep these enrolments, and the names of the people who have any of them."""
        rows = np.array(indices, np.intp)
        kept_owners, owners = np.unique(self.owners[rows], return_inverse=True)
        return replace(
            self,
            names=[self.names[owner] for owner in kept_owners],
            vectors=self.vectors[rows],
            seconds=self.seconds[rows],
            owners=owners,
            sources=[self.sources[row] for row in rows],
            external_vectors=self.external_vectors[rows],
        )


def compute_coverage(regions: Sequence[Region], turns: Sequence[Turn]) -> float:
    """Return the share of the disjoint `regions` that lies within any of `turns`."""
    covering = np.array(merge_regions(turn[:2] for turn in turns)).reshape(-1, 2)
    covered_seconds = sum(np.diff(covering.clip(start, end)).sum() for start, end in regions)
    return covered_seconds / (sum(end - start for start, end in regions) or 1)


def validate_person_name(name: str) -> str:
    """Return `name`, in any script, in NFC with single spaces. Raise InputError if it is invalid or a placeholder."""
    text = " ".join(unicodedata.normalize("NFC", name).split())
    if not text or len(text) > MAX_NAME_LENGTH or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise InputError(f"a name must be one line of 1 to {MAX_NAME_LENGTH} characters; got {name!r}")
    if PLACEHOLDER_NAME_PATTERN.fullmatch(text):
        raise InputError(f"{text!r} is what an unknown speaker is called; give the person's own name")
    return text


def read_voiceprints(path: Path) -> Voiceprints:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        if header["kind"] != KIND:
            raise ValueError
        if header["version"] > FORMAT_VERSION:
            raise InputError(f"{path}: voiceprints of format {header['version']}, from a later diarkit; upgrade it")
        vectors, seconds, owners = (arrays.pop(name) for name in ("vectors", "seconds", "owners"))
        external_vectors = arrays.pop("external_vectors", vectors[:, :0])
        sources = [source and EnrolmentSource(*source) for source in header.get("sources", [None] * len(vectors))]
        row_counts = {len(sources), *map(len, (vectors, seconds, owners, external_vectors))}
        if len(row_counts) > 1 or set(owners) != set(range(len(header["names"]))):
            raise ValueError
        model = ModelFile(KIND, header["features"], arrays, header["inputs"], header["constants"], str(path))
        names = list(map(str, header["names"]))
        external = external_vectors, str(header.get("external_model", ""))
        return Voiceprints(model, names, vectors, seconds, owners.astype(np.intp), sources, *external, str(path))
    except InputError:
        raise
    except OSError as error:
        remedy = "; `diarkit enrol` makes the file" if isinstance(error, FileNotFoundError) else ""
        raise InputError(f"{path}: {error.strerror}{remedy}") from None
    except (EOFError, LookupError, TypeError, ValueError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a voiceprint file that `diarkit enrol` wrote, or a damaged one") from None


def write_voiceprints(path: Path, voiceprints: Voiceprints) -> None:
    """Write atomically. A new file is readable only by its owner, and no copy of the old one is kept."""
    header = {"version": FORMAT_VERSION, "kind": KIND, "model": voiceprints.model_name, "names": voiceprints.names}
    header |= {"sources": voiceprints.sources, "external_model": voiceprints.external_model}
    header |= {name: getattr(voiceprints.model, name) for name in ("features", "inputs", "constants")}
    arrays: dict[str, Any] = {name: getattr(voiceprints, name) for name in ARRAY_NAMES}
    arrays |= {"header": np.array(json.dumps(header)), **voiceprints.model.arrays}
    with write_atomically(path, private=True) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


@contextmanager
def lock_voiceprint_file(path: Path) -> Iterator[None]:
    """Lock `path` for a read-modify-write, so that no concurrent update is lost."""
    real_path = Path(os.path.realpath(path))
    try:
        with hold_file_lock(real_path.with_name(f".{real_path.name}.lock")):
            yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None
