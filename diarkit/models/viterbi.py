"""The best path through an ergodic HMM whose states have a minimum duration."""

import numpy as np

from diarkit.parallel.compiled import compiled
from diarkit.timeline import Floats, Labels


def decode_viterbi(scores: Floats, min_frames: int = 1, switch_cost: float | Floats = 0.0) -> Labels:
    """Return the state of each frame, from the (frames, states) log-likelihoods `scores`.

    Every run of one state lasts `min_frames` or more, unless there are fewer frames in all. A change of state at a
    frame costs `switch_cost`, which is a scalar or has a value for each frame.
    """
    if not len(scores):
        return np.zeros(0, np.intp)
    costs = np.full(len(scores), switch_cost, np.float64)
    return _decode(np.ascontiguousarray(scores, np.float32), max(1, min(min_frames, len(scores))), costs)


@compiled()
def _decode(scores: Floats, min_frames: int, costs: Floats) -> Labels:
    # No chain of sub-states: a run either continues, or started exactly `min_frames` ago, and `window_sums` holds the
    # score of those frames. So the time is frames x states, whatever the duration.
    frame_count, state_count = scores.shape
    path_scores = np.full(state_count, -np.inf)
    window_sums = np.zeros(state_count)
    entry_scores = np.zeros(frame_count + 1)  # the best score with which a run can start at each frame
    previous_states = np.zeros(frame_count + 1, np.intp)  # the state before that run
    is_new_run = np.zeros((frame_count, state_count), np.bool_)
    for frame in range(frame_count):
        best_score = -np.inf
        run_start = frame + 1 - min_frames
        for state in range(state_count):
            path_scores[state] += scores[frame, state]
            window_sums[state] += scores[frame, state]
            if run_start > 0:
                window_sums[state] -= scores[run_start - 1, state]
            if run_start >= 0 and entry_scores[run_start] + window_sums[state] > path_scores[state]:
                path_scores[state] = entry_scores[run_start] + window_sums[state]
                is_new_run[frame, state] = True
            if path_scores[state] > best_score:
                best_score = path_scores[state]
                previous_states[frame + 1] = state
        entry_scores[frame + 1] = best_score - costs[min(frame + 1, frame_count - 1)]
    path = np.empty(frame_count, np.intp)
    frame = frame_count - 1
    state = int(previous_states[frame_count])
    while frame >= 0:
        length = min_frames if is_new_run[frame, state] else 1
        for offset in range(length):
            path[frame - offset] = state
        if is_new_run[frame, state]:
            state = int(previous_states[frame + 1 - min_frames])
        frame -= length
    return path
