"""Comparison of one recording's hypothesis with its reference: the speaker mapping and the error tally."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from diarkit.formats.rttm import Annotation
from diarkit.scoring.sweep import ActivityState, sweep_boundaries
from diarkit.scoring.tally import Tally
from diarkit.timeline import Floats, Region, Turn

SpeakerPair = tuple[str, str]  # a reference speaker and a hypothesis speaker


class Comparison(NamedTuple):
    tally: Tally
    mapping: dict[str, str]  # reference speaker to hypothesis speaker


def compare_recording(
    reference: Annotation,
    hypothesis: Iterable[Turn],
    uem: Iterable[Region] | None = None,
    collar: float = 0.0,
    skip_overlap: bool = False,
    global_mapping: Mapping[str, str] | None = None,
) -> Comparison:
    """Compute the components of DER, as in NIST's md-eval, and of JER, as in DIHARD's dscore.

    DER = sum of T (max(N_ref, N_hyp) - N_correct) / sum of T N_ref, over the intervals of length T with constant
    activity. N_ref and N_hyp count the active speakers, and N_correct the pairs among them in the one-to-one mapping
    with the most shared time. JER is the mean over the reference speakers of 1 - |ref & hyp| / |ref | hyp|.
    As in dscore, JER and the speaker counts ignore `collar` and `skip_overlap`.

    Args:
        reference: its turns, and any NOSCORE and NON-LEX lines.
        hypothesis: the turns to score.
        uem: the regions to score, in seconds; with None, all time counts.
        collar: the seconds excluded on each side of a reference boundary.
        skip_overlap: whether to exclude the time in which reference turns overlap.
        global_mapping: from `map_speakers_globally`; DER and JER both use it instead of their optimal mappings.
    """
    state_times = _sum_state_times(reference, hypothesis, uem, collar, skip_overlap)
    scored_times = {state: time for state, time in state_times.items() if state.scored}
    shared_times = _sum_shared_times(state_times)
    if global_mapping is None:
        mapping = _map_speakers(shared_times, _sum_shared_times(scored_times))
    else:
        shared_times = Counter(
            {(ref, hyp): time for (ref, hyp), time in shared_times.items() if global_mapping.get(ref) == hyp}
        )
        mapping = dict(shared_times.keys())
    ref_times = _sum_speaker_times((state.reference, time) for state, time in state_times.items())
    hyp_times = _sum_speaker_times((state.hypothesis, time) for state, time in state_times.items())
    tally = Tally(
        **_sum_error_times(scored_times, mapping),
        jaccard_errors=_sum_jaccard_errors(ref_times, hyp_times, shared_times),
        reference_speakers=len(ref_times),
        hypothesis_speakers=len(hyp_times),
        miscounted_speakers=abs(len(ref_times) - len(hyp_times)),
        recordings=1,
    )
    return Comparison(tally, mapping)


def map_speakers_globally(
    recordings: Iterable[tuple[Annotation, Iterable[Turn], Iterable[Region] | None]],
) -> dict[str, str]:
    """Return one mapping for all (reference, hypothesis, UEM) `recordings`, in which labels identify people.

    A corpus may have tens of thousands of people, few of whom share a recording, so the assignment is sparse.
    """
    from scipy import sparse

    shared_times: Counter[SpeakerPair] = Counter()
    for recording in recordings:
        shared_times.update(_sum_shared_times(_sum_state_times(*recording, 0.0, False)))
    if not shared_times:
        return {}
    ref_names, rows = np.unique([pair[0] for pair in shared_times], return_inverse=True)
    hyp_names, columns = np.unique([pair[1] for pair in shared_times], return_inverse=True)
    gains = sparse.csr_matrix((np.array(list(shared_times.values())) + 1.0, (rows, columns)))
    gains = sparse.hstack([gains, sparse.identity(len(ref_names))], "csr")  # dummy columns for unmapped speakers
    assignment = zip(*sparse.csgraph.min_weight_full_bipartite_matching(gains, maximize=True), strict=True)
    return {str(ref_names[row]): str(hyp_names[column]) for row, column in assignment if column < len(hyp_names)}


def _sum_state_times(
    reference: Annotation, hypothesis: Iterable[Turn], uem: Iterable[Region] | None, collar: float, skip_overlap: bool
) -> Counter[ActivityState]:
    state_times: Counter[ActivityState] = Counter()
    for start, end, state in sweep_boundaries(reference, hypothesis, uem, collar, skip_overlap):
        state_times[state] += end - start
    return state_times


def _sum_speaker_times(times: Iterable[tuple[frozenset[str], int]]) -> Counter[str]:
    speaker_times: Counter[str] = Counter()
    for speakers, time in times:
        for speaker in speakers:
            speaker_times[speaker] += time
    return speaker_times


def _sum_shared_times(state_times: Mapping[ActivityState, int]) -> Counter[SpeakerPair]:
    shared_times: Counter[SpeakerPair] = Counter()
    for state, time in state_times.items():
        for ref in state.reference:
            for hyp in state.hypothesis:
                shared_times[ref, hyp] += time
    return shared_times


def _map_speakers(shared_times: Counter[SpeakerPair], scored_times: Counter[SpeakerPair]) -> dict[str, str]:
    """Return the mapping with the most shared time. Scored time breaks ties, so that speaker names do not."""
    scale = scored_times.total() + 1
    return dict(_find_best_pairs({pair: time + scored_times[pair] / scale for pair, time in shared_times.items()}))


def _sum_jaccard_errors(ref_times: Counter[str], hyp_times: Counter[str], shared_times: Counter[SpeakerPair]) -> float:
    """Sum 1 - Jaccard index over the reference speakers, under the mapping that minimises JER rather than DER."""
    jaccard_indices = {
        (ref, hyp): time / (ref_times[ref] + hyp_times[hyp] - time) for (ref, hyp), time in shared_times.items()
    }
    return len(ref_times) - sum(jaccard_indices[pair] for pair in _find_best_pairs(jaccard_indices))


def _find_best_pairs(gains: Mapping[SpeakerPair, float]) -> list[SpeakerPair]:
    """Return the one-to-one pairs with the largest sum of `gains`."""
    if not gains:
        return []
    ref_names = sorted({ref for ref, _ in gains})
    hyp_names = sorted({hyp for _, hyp in gains})
    rows = {name: index for index, name in enumerate(ref_names)}
    columns = {name: index for index, name in enumerate(hyp_names)}
    matrix = np.zeros((len(ref_names), len(hyp_names)))
    for (ref, hyp), gain in gains.items():
        matrix[rows[ref], columns[hyp]] = gain
    return [(ref_names[row], hyp_names[column]) for row, column in _solve_assignment(matrix) if matrix[row, column]]


def _solve_assignment(matrix: Floats) -> Iterable[tuple[int, int]]:
    """Return the (row, column) pairs of maximum sum. Distinct row or column argmaxes are already optimal."""
    columns = matrix.argmax(axis=1).tolist()
    if len(set(columns)) == len(columns):
        return enumerate(columns)
    rows = matrix.argmax(axis=0).tolist()
    if len(set(rows)) == len(rows):
        return sorted((row, column) for column, row in enumerate(rows))
    from scipy.optimize import linear_sum_assignment  # lazy: the import takes as long as scoring 30 hours

    return zip(*linear_sum_assignment(matrix, maximize=True), strict=True)


def _sum_error_times(state_times: Mapping[ActivityState, int], mapping: Mapping[str, str]) -> Counter[str]:
    times: Counter[str] = Counter()
    for state, time in state_times.items():
        ref_count = len(state.reference)
        hyp_count = len(state.hypothesis)
        correct_count = sum(mapping.get(speaker) in state.hypothesis for speaker in state.reference)
        times["speaker_time"] += time * ref_count
        times["missed_time"] += time * max(ref_count - hyp_count, 0)
        times["false_time"] += time * max(hyp_count - ref_count, 0)
        times["confused_time"] += time * (min(ref_count, hyp_count) - correct_count)
        times["speech_time" if ref_count else "false_speech_time"] += time
        times["missed_speech_time"] += 0 if hyp_count else time
    return times
