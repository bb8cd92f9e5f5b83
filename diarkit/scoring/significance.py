"""Significance of DER differences. Meetings are the resampling unit, since the errors within one are dependent."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from diarkit.core.arguments import check_argument_types
from diarkit.errors import InputError
from diarkit.scoring.scores import Scores
from diarkit.scoring.tally import Tally
from diarkit.timeline import Floats, split_range

CONFIDENCE_LEVEL = 0.95
RESAMPLE_COUNT = 10_000
BATCH_ELEMENTS = 1 << 20  # resamples times meetings in one batch

Interval = tuple[float, float]


@dataclass(frozen=True)
class Significance:
    """One hypothesis's statistics, in percent. None where there are too few meetings, or against the first itself."""

    der: float | None
    interval: Interval | None = None
    difference: float | None = None  # this DER minus that of the first hypothesis
    difference_interval: Interval | None = None
    p: float | None = None  # two-sided, under the null hypothesis that the two systems are equally good


@check_argument_types
def significance(scores: Mapping[str, Scores], *, seed: int = 0) -> dict[str, Significance]:
    """Return a 95% bootstrap interval for each pooled DER, and a paired test of each hypothesis against the first.

    `scores` has the result of `score` for each hypothesis, on the same meetings. `seed` determines the resampling.
    """
    if seed < 0:
        raise InputError(f"seed must be a whole number from 0 up; got {seed}")
    results = scores.values()
    meetings = sorted({meeting for result in results for meeting in result.recordings})
    tallies = [[result.recordings.get(meeting, Tally()) for result in results] for meeting in meetings]
    errors = np.array(
        [[tally.missed_time + tally.false_time + tally.confused_time for tally in row] for row in tallies], float
    )
    times = np.array([[tally.speaker_time for tally in row] for row in tallies], float)
    ders = [result.overall.der for result in results]
    differences = [
        None if index == 0 or der is None or ders[0] is None else der - ders[0] for index, der in enumerate(ders)
    ]
    if len(meetings) < 2 or (times > 0).sum(axis=0).min() < 2:
        return {name: Significance(ders[index], None, differences[index]) for index, name in enumerate(scores)}
    rng = np.random.default_rng(seed)
    is_nonempty = (errors + times).any(axis=1)
    der_intervals, difference_intervals = compute_bootstrap_intervals(errors[is_nonempty], times[is_nonempty], rng)
    p_values = compute_sign_flip_p_values(100 * errors[is_nonempty] / times.sum(axis=0), rng)
    statistics = {}
    for index, name in enumerate(scores):
        paired_test = (differences[index], difference_intervals[index], p_values[index]) if index else ()
        statistics[name] = Significance(ders[index], der_intervals[index], *paired_test)
    return statistics


def compute_bootstrap_intervals(
    errors: Floats, times: Floats, rng: np.random.Generator
) -> tuple[list[Interval], list[Interval]]:
    """Return intervals for each DER and its difference from the first, from (meetings, hypotheses) arrays.

    `errors` are error times, and `times` are scored speaker times.
    These are expanded percentile intervals (Hesterberg, 2015). Plain percentiles are too narrow on few meetings, so
    with n meetings each tail is cut at Phi(-sqrt(n / (n - 1)) t), where t is Student's quantile for the level.
    """
    from scipy import special

    meeting_count = len(errors)
    ders = []
    for start, stop in split_range(0, RESAMPLE_COUNT, BATCH_ELEMENTS // meeting_count + 1):
        draws = (
            rng.integers(meeting_count, size=(stop - start, meeting_count))
            + meeting_count * np.arange(stop - start)[:, None]
        )
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(-1, meeting_count).astype(float)
        error_totals = counts @ errors
        time_totals = counts @ times
        has_speech = time_totals.all(axis=1)
        ders.append(100 * error_totals[has_speech] / time_totals[has_speech])
    tail = special.ndtr(
        np.sqrt(meeting_count / (meeting_count - 1)) * special.stdtrit(meeting_count - 1, (1 - CONFIDENCE_LEVEL) / 2)
    )

    def compute_limits(values: Floats) -> list[Interval]:
        return [(low, high) for low, high in np.quantile(values, [tail, 1 - tail], axis=0).T.tolist()]

    resampled = np.concatenate(ders)
    return compute_limits(resampled), compute_limits(resampled - resampled[:, :1])


def compute_sign_flip_p_values(contributions: Floats, rng: np.random.Generator) -> list[float]:
    """Return each hypothesis's two-sided p-value against the first, from (meetings, hypotheses) DER contributions.

    Under the null hypothesis, two systems' errors on a meeting are exchangeable (Fisher, 1935).
    """
    differences = contributions - contributions[:, :1]
    extreme_counts = np.zeros(contributions.shape[1])
    for start, stop in split_range(0, RESAMPLE_COUNT, BATCH_ELEMENTS // len(differences) + 1):
        signs = 2.0 * rng.integers(2, size=(stop - start, len(differences))) - 1
        extreme_counts += (abs(signs @ differences) >= abs(differences.sum(axis=0)) - 1e-9).sum(axis=0)
    return ((extreme_counts + 1) / (RESAMPLE_COUNT + 1)).tolist()
