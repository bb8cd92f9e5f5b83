"""A sweep line over the boundaries of a reference and a hypothesis, from which all scores are computed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from diarkit.core.limits import MAX_SIMULTANEOUS_SPEAKERS
from diarkit.errors import InputError
from diarkit.formats.rttm import Annotation
from diarkit.scoring.zones import MAX_TICK, TICK_RATE, find_unscored_zones, to_tick_regions, to_ticks
from diarkit.timeline import Region, Turn


class ActivityState(NamedTuple):
    """The active speakers of the reference and of the hypothesis, and whether errors are scored."""

    reference: frozenset[str]
    hypothesis: frozenset[str]
    scored: bool


def sweep_boundaries(
    reference: Annotation, hypothesis: Iterable[Turn], uem: Iterable[Region] | None, collar: float, skip_overlap: bool
) -> Iterator[tuple[int, int, ActivityState]]:
    """Yield (start, end, state), in ticks, for each interval with constant state and at least one active speaker.

    Only time inside the UEM and outside NOSCORE lines is covered. The arguments are those of `compare_recording`.
    """
    layers = [
        [(to_ticks(start), to_ticks(end), speaker) for start, end, speaker in reference.turns],
        [(to_ticks(start), to_ticks(end), speaker) for start, end, speaker in hypothesis],
        [(*zone, "") for zone in ([(0, MAX_TICK)] if uem is None else to_tick_regions(uem))],
        [(*zone, "") for zone in to_tick_regions(reference.noscore)],
        [(*zone, "") for zone in find_unscored_zones(reference, collar, skip_overlap)],
    ]
    events = sorted(
        (time, layer, name, change)
        for layer, intervals in enumerate(layers)
        for start, end, name in intervals
        for time, change in ((start, 1), (end, -1))
    )
    depths: list[dict[str, int]] = [{} for _ in layers]  # the count of open intervals, by name
    ref, hyp, in_uem, noscore, unscored = depths
    previous_time = 0
    for time, layer, name, change in events:
        if time > previous_time and in_uem and not noscore and (ref or hyp):
            if len(ref) > MAX_SIMULTANEOUS_SPEAKERS or len(hyp) > MAX_SIMULTANEOUS_SPEAKERS:
                raise InputError(
                    f"{max(len(ref), len(hyp))} speakers are active at {previous_time / TICK_RATE:.2f} s, "
                    f"and the limit is {MAX_SIMULTANEOUS_SPEAKERS} at a time; check that each recording has its own id"
                )
            yield previous_time, time, ActivityState(frozenset(ref), frozenset(hyp), not unscored)
        previous_time = time
        depth = depths[layer].pop(name, 0) + change
        if depth:
            depths[layer][name] = depth
