"""Speaker attribution of words: the speaker with the largest overlap, or else the nearest one.

Word times and turn boundaries are both imprecise, so each speaker change is then moved to a nearby text break.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from diarkit.core.limits import MAX_ATTRIBUTED_SPEAKERS
from diarkit.errors import InputError
from diarkit.scoring.zones import TICK_RATE
from diarkit.timeline import Floats, Mask, Region, Turn, group_regions_by_speaker, split_range
from diarkit.transcripts.cues import SENTENCE_END, Cue, Word, make_cue

Ticks = NDArray[np.int64]
Regions = Sequence[Region] | Floats

BATCH_CUES = 1000  # bounds the size of the (words, speakers) score matrix
MAX_SHIFT_WORDS = 2
MAX_TURN_DISTANCE_SECONDS = 0.5
MIN_PAUSE_SECONDS = 0.3


def assign_speakers(cues: Sequence[Cue], turns: Iterable[Turn]) -> list[Cue]:
    """Return `cues` in order, with speakers. A cue with word times is split at each speaker change."""
    regions_by_speaker = group_regions_by_speaker(turns)
    if not regions_by_speaker or not cues:
        return list(cues)
    if len(regions_by_speaker) > MAX_ATTRIBUTED_SPEAKERS:
        raise InputError(
            f"the meeting has {len(regions_by_speaker)} speakers, and words are attributed to at most "
            f"{MAX_ATTRIBUTED_SPEAKERS}; check that the turns name speakers and not utterances"
        )
    speakers = list(regions_by_speaker)
    speaker_regions = [np.array(regions) for regions in regions_by_speaker.values()]
    batches = (cues[first:last] for first, last in split_range(0, len(cues), BATCH_CUES))
    return [cue for batch in batches for cue in _assign_batch(batch, speakers, speaker_regions)]


def _assign_batch(cues: Sequence[Cue], speakers: Sequence[str], speaker_regions: Sequence[Regions]) -> Iterator[Cue]:
    words = [word for cue in cues for word in cue.words]
    cue_scores = compute_overlap_scores(cues, speaker_regions)
    word_scores = compute_overlap_scores(words, speaker_regions)
    best_masks = iter(word_scores == word_scores.max(axis=1, keepdims=True))
    labels = [
        label
        for cue, scores in zip(cues, cue_scores, strict=True)
        for label in _break_ties(islice(best_masks, len(cue.words)), scores)
    ]
    word_speakers = (speakers[label] for label in _snap_to_breaks(words, labels, word_scores))
    for cue, scores in zip(cues, cue_scores, strict=True):
        if cue.words:
            yield from _split_cue(cue, list(islice(word_speakers, len(cue.words))))
        else:
            yield cue._replace(speaker=speakers[scores.argmax()])


def _snap_to_breaks(words: Sequence[Word], labels: list[int], word_scores: Floats) -> list[int]:
    """Move each speaker change in `labels` to the strongest text break within `MAX_SHIFT_WORDS`.

    Every reassigned word must lie within `MAX_TURN_DISTANCE_SECONDS` of a turn of its new speaker, and each of the two
    speakers must keep a word. `word_scores` is (words, speakers), from `compute_overlap_scores`.
    """
    labels = list(labels)
    for change in range(1, len(words)):
        left_label, right_label = labels[change - 1 : change + 1]
        if left_label == right_label:
            continue
        candidates = [change]
        for index in range(change - 1, max(change - MAX_SHIFT_WORDS, 1) - 1, -1):
            if labels[index - 1] != left_label or word_scores[index, right_label] < -MAX_TURN_DISTANCE_SECONDS:
                break
            candidates.append(index)
        for index in range(change + 1, min(change + MAX_SHIFT_WORDS + 1, len(words))):
            if labels[index] != right_label or word_scores[index - 1, left_label] < -MAX_TURN_DISTANCE_SECONDS:
                break
            candidates.append(index)
        best = max(
            candidates, key=lambda index: (_get_break_strength(words[index - 1], words[index]), -abs(index - change))
        )
        new_label = right_label if best < change else left_label
        labels[min(best, change) : max(best, change)] = [new_label] * abs(best - change)
    return labels


def _get_break_strength(before: Word, after: Word) -> int:
    """Return 2 at the end of a sentence, 1 at a pause, and otherwise 0."""
    return 2 if SENTENCE_END.search(before.text) else int(after.start - before.end >= MIN_PAUSE_SECONDS)


def compute_overlap_scores(spans: Sequence[Cue | Word], speaker_regions: Iterable[Regions]) -> Floats:
    """Return (spans, speakers) seconds: the overlap of a span with a speaker, or else their negated distance."""
    starts, ends = _to_ticks(np.column_stack([[span.start for span in spans], [span.end for span in spans]]))
    return (
        np.column_stack([_score_speaker(starts, ends, *_to_ticks(regions)) for regions in speaker_regions]) / TICK_RATE
    )


def _to_ticks(regions: Regions) -> Ticks:
    """Return (2, regions) starts and ends as integer ticks, so that ties are exact."""
    return np.rint(np.minimum(regions, 1e9) * TICK_RATE).astype(np.int64).reshape(-1, 2).T


def _score_speaker(starts: Ticks, ends: Ticks, region_starts: Ticks, region_ends: Ticks) -> Ticks:
    """Return the overlap score of each span with one speaker's regions, which must be sorted and disjoint."""
    cumulative = np.concatenate([[0], np.cumsum(region_ends - region_starts)])
    # The indices of the first and the last region that each span touches.
    first = np.searchsorted(region_ends, starts)
    last = np.searchsorted(region_starts, ends, "right") - 1
    first_start = np.append(region_starts, 2**62)[first]
    last_end = np.append(region_ends, -(2**62))[last]
    touched_duration = cumulative[last + 1] - cumulative[first]
    overlap = touched_duration - np.maximum(starts - first_start, 0) - np.maximum(last_end - ends, 0)
    return np.where(first <= last, overlap, -np.minimum(first_start - ends, starts - last_end))


def _break_ties(best_masks: Iterable[Mask], cue_scores: Floats) -> Iterator[int]:
    """Yield each word's speaker index. A tie goes to the previous word's speaker, or else to the best for the cue."""
    speaker = int(cue_scores.argmax())
    for is_best in best_masks:
        if not is_best[speaker]:
            speaker = int(np.where(is_best, cue_scores, -np.inf).argmax())
        yield speaker


def _split_cue(cue: Cue, speakers: Sequence[str]) -> list[Cue]:
    runs = groupby(zip(cue.words, speakers, strict=True), lambda pair: pair[1])
    parts = [make_cue([word for word, _ in run], speaker) for speaker, run in runs]
    parts[0] = parts[0]._replace(start=min(cue.start, parts[0].start))
    parts[-1] = parts[-1]._replace(end=max(cue.end, parts[-1].end))
    return parts
