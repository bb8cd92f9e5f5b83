"""The zones that a reference excludes from scoring.

Times are ticks (integer microseconds), so that adjacent turns stay adjacent, and sums are exact in any order.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate

from diarkit.formats.rttm import Annotation
from diarkit.timeline import Region, Turn

TickRegion = tuple[int, int]  # start and end

TICK_RATE = 1_000_000
MAX_TICK = 10**18
NONLEX_MARGIN_TICKS = TICK_RATE // 2  # md-eval's


def to_ticks(seconds: float) -> int:
    return round(min(seconds * TICK_RATE, MAX_TICK))


def to_tick_regions(regions: Iterable[Region | Turn]) -> list[TickRegion]:
    """Convert `regions` from seconds to ticks, and drop the empty ones."""
    tick_regions = ((to_ticks(region[0]), to_ticks(region[1])) for region in regions)
    return [(start, end) for start, end in tick_regions if start < end]


def find_unscored_zones(reference: Annotation, collar: float, skip_overlap: bool) -> list[TickRegion]:
    """Return the zones, possibly overlapping, that count for the speaker mapping but not for errors."""
    return [
        *find_nonlex_zones(reference),
        *(find_collar_zones(reference.turns, to_ticks(collar)) if collar else []),
        *(find_overlap_zones(to_tick_regions(reference.turns)) if skip_overlap else []),
    ]


def find_collar_zones(turns: Iterable[Turn], width: int) -> list[TickRegion]:
    """Return `width` ticks on each side of every turn boundary, even between adjacent turns of one speaker."""
    return [(edge - width, edge + width) for turn in turns for edge in (to_ticks(turn.start), to_ticks(turn.end))]


def find_overlap_zones(regions: Iterable[TickRegion]) -> list[TickRegion]:
    """Return the zones in which two `regions` overlap, regardless of their speakers."""
    zones = []
    max_end = 0
    for start, end in sorted(regions):
        if start < max_end:
            zones.append((start, min(end, max_end)))
        max_end = max(max_end, end)
    return zones


def find_nonlex_zones(reference: Annotation) -> list[TickRegion]:
    """Return each NON-LEX line, extended to the nearest word or turn boundary by at most half a second."""
    if not reference.nonlex:
        return []
    edges = [(edge, edge) for turn in to_tick_regions(reference.turns) for edge in turn]
    barriers = sorted([(-MAX_TICK, -MAX_TICK), *edges, *to_tick_regions(reference.words), (MAX_TICK, MAX_TICK)])
    starts = [start for start, _ in barriers]
    max_ends = list(accumulate((end for _, end in barriers), max))
    zones = []
    for start, end in to_tick_regions(reference.nonlex):
        previous_end = max_ends[bisect_right(starts, start) - 1]
        next_index = bisect_left(starts, end)
        next_start = end if max_ends[next_index - 1] > end else starts[next_index]
        zones.append(
            (min(start, max(previous_end, start - NONLEX_MARGIN_TICKS)), min(next_start, end + NONLEX_MARGIN_TICKS))
        )
    return zones
