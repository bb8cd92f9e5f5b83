"""Turns and regions, and all conversions between seconds, samples and frames.

Frame `t` covers the time from `t / 100` to `(t + 1) / 100` seconds, in every stream of a meeting.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from diarkit.errors import InputError

SAMPLE_RATE = 16000
FRAME_RATE = 100
HOP_SAMPLES = SAMPLE_RATE // FRAME_RATE
SUBSAMPLING = 2  # the networks' frame-subsampling factor: their frames are 20 ms
MAX_OVERRUN_SECONDS = 1.0  # by which a turn may start after the end of the audio

Region = tuple[float, float]  # start and end, in seconds
Span = tuple[int, int]  # first frame, and the one after the last
Mask = NDArray[np.bool_]  # (frames,), or (frames, speakers) for speaker activity
Labels = NDArray[np.intp]  # (frames,)
Floats = NDArray[np.floating]


class Turn(NamedTuple):
    """A segment of one speaker's speech, with times in seconds."""

    start: float
    end: float
    speaker: str

    @property
    def confidence(self) -> float | None:
        """The expected share of the turn in which its speaker really speaks, if the system gave one."""
        return None

    @property
    def name_confidence(self) -> float | None:
        """The probability that the speaker's name is right, if it is automatic and nobody has confirmed it."""
        return None


class RatedTurn(Turn):
    """A turn with confidences. It still unpacks, compares and prints as three values, and `_replace` drops them."""

    @classmethod
    def from_turn(cls, turn: Turn, confidence: float | None = None, name_confidence: float | None = None) -> Turn:
        """Return `turn` with these confidences, in addition to any that it has."""
        values = {
            "confidence": turn.confidence if confidence is None else confidence,
            "name_confidence": turn.name_confidence if name_confidence is None else name_confidence,
        }
        rounded_values = {name: round(value, 3) for name, value in values.items() if value is not None}
        if not rounded_values:
            return turn
        if not all(0 <= value <= 1 for value in rounded_values.values()):
            raise ValueError(rounded_values)
        rated = cls(*turn)
        vars(rated).update(rounded_values)
        return rated

    @property
    def confidence(self) -> float | None:
        return vars(self).get("confidence")

    @property
    def name_confidence(self) -> float | None:
        return vars(self).get("name_confidence")

    def __repr__(self) -> str:
        return repr(Turn(*self))


def copy_confidences(source: Turn, target: Turn) -> Turn:
    """Return `target` with the confidences of `source`."""
    return RatedTurn.from_turn(target, source.confidence, source.name_confidence)


def collect_name_confidences(turns: Iterable[Turn]) -> dict[str, float]:
    """Return the probability of each automatic name."""
    return {turn.speaker: turn.name_confidence for turn in turns if turn.name_confidence is not None}


@runtime_checkable
class PyannoteAnnotation(Protocol):
    """A `pyannote.core.Annotation`."""

    def itertracks(self, yield_label: Any = ...) -> Iterator[Any]: ...


def to_frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)


def to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


def to_seconds(frames: int) -> float:
    return frames / FRAME_RATE


def count_frames(sample_count: int) -> int:
    """Return the number of complete frames, so that no turn ends after the audio."""
    return sample_count // HOP_SAMPLES


def parse_region(region: Any) -> Region:
    """Convert a caller's (start, end) pair to floats. Raise InputError unless 0 <= start <= end."""
    try:
        start, end = map(float, region)
    except (TypeError, ValueError):
        raise InputError(f"expected a start and an end in seconds, not {region!r}") from None
    if not 0 <= start <= end:
        raise InputError(f"a region starts at 0 or later, and an end follows its start; got {start} to {end}")
    return start, end


def check_turns_within(turns: Iterable[Turn], audio_seconds: float, meeting_id: str) -> None:
    """Raise InputError if a turn starts so long after the end of the audio that it must be of another recording."""
    last_start = max((start for start, _, _ in turns), default=0)
    if last_start > audio_seconds + MAX_OVERRUN_SECONDS:
        raise InputError(
            f"meeting {meeting_id}: segment start {last_start:.2f} s exceeds the audio duration {audio_seconds:.2f} s; "
            "check that the turns match this recording"
        )


def subsample(mask: Mask) -> Mask:
    """Return a mask of 20 ms frames, true where either 10 ms frame of `mask` is true."""
    return np.logical_or.reduceat(mask, np.arange(0, len(mask), SUBSAMPLING)) if len(mask) else mask


def upsample(rows: NDArray[Any], frame_count: int) -> NDArray[Any]:
    """Repeat the `rows` of 20 ms frames to give `frame_count` rows of 10 ms frames."""
    return np.repeat(rows, SUBSAMPLING, axis=0)[:frame_count]


def upsample_indices(indices: Labels, frame_count: int) -> Labels:
    """Convert `indices` of 20 ms frames to those of their 10 ms frames, below `frame_count`."""
    frame_indices = (indices[:, None] * SUBSAMPLING + np.arange(SUBSAMPLING)).ravel()
    return frame_indices[frame_indices < frame_count]


def merge_regions(regions: Iterable[Region]) -> list[Region]:
    """Return the union of `regions` as sorted regions that neither overlap nor touch."""
    merged: list[Region] = []
    for start, end in sorted(regions):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        elif end > start:
            merged.append((start, end))
    return merged


def group_regions_by_speaker(turns: Iterable[Turn]) -> dict[str, list[Region]]:
    """Return each speaker's regions, in order of first appearance. Touching or overlapping turns are merged."""
    regions: dict[str, list[Region]] = {}
    for start, end, speaker in sorted(turns):
        regions.setdefault(speaker, []).append((round(start, 6), round(end, 6)))
    merged = {speaker: merge_regions(regions[speaker]) for speaker in regions}
    return {speaker: speaker_regions for speaker, speaker_regions in merged.items() if speaker_regions}


def regions_to_mask(regions: Iterable[Region], frame_count: int) -> Mask:
    """Return a mask of the frames that lie in any region. Regions may nest, and extend past the last frame."""
    mask = np.zeros(frame_count, bool)
    for start, end in regions:
        mask[to_frames(start) : to_frames(min(end, to_seconds(frame_count)))] = True
    return mask


def find_spans(mask: Mask) -> list[Span]:
    """Return the (start, stop) indices of each run of true frames."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def find_label_runs(labels: Labels) -> list[Span]:
    """Return the (start, stop) indices of each run of equal labels."""
    edges = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]
    return [(start, stop) for start, stop in pairwise(edges) if stop > start]


def split_range(start: int, stop: int, size: int) -> Iterator[Span]:
    """Split the range from `start` to `stop` into spans of `size`. The last may be shorter."""
    return ((span_start, min(span_start + size, stop)) for span_start in range(start, stop, size))


def make_subsegments(regions: Iterable[Region], length: int = 150, shift: int = 75) -> list[Region]:
    """Return sliding windows over each region, as in Kaldi's diarization recipes.

    `length` and `shift` are in frames. The last window of a region ends with it.
    """
    return [
        (to_seconds(window_start), to_seconds(min(window_start + length, stop)))
        for start, stop in ((to_frames(start), to_frames(end)) for start, end in regions)
        for window_start in range(start, max(stop - length + shift, start + 1), shift)
    ]


def mask_to_regions(mask: Mask) -> list[Region]:
    return [(to_seconds(start), to_seconds(stop)) for start, stop in find_spans(mask)]


def to_activity(labels: Labels, speech: Mask) -> Mask:
    """Convert `labels`, one for each true frame of `speech`, to a (frames, speakers) mask."""
    activity = np.zeros((len(speech), labels.max(initial=-1) + 1), bool)
    activity[np.flatnonzero(speech), labels] = True
    return activity


def turns_to_activity(turns: Iterable[Turn], speakers: Sequence[str], frame_count: int) -> Mask:
    """Return the (frames, speakers) mask of `turns`. The speaker of every turn must be in `speakers`."""
    activity = np.zeros((frame_count, len(speakers)), bool, order="F")
    columns = {speaker: index for index, speaker in enumerate(speakers)}
    for start, end, speaker in turns:
        activity[to_frames(start) : to_frames(min(end, to_seconds(frame_count))), columns[speaker]] = True
    return activity


def encode_labels(labels: Sequence[str] | np.ndarray) -> Labels:
    """Map labels to consecutive integers from 0, in their sorted order."""
    return np.unique(labels, return_inverse=True)[1]
