"""Scores as plain columns. Their only style is bold, which `typer.echo` drops in a pipe."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from diarkit.scoring.scores import Scores
from diarkit.scoring.significance import CONFIDENCE_LEVEL, Significance
from diarkit.scoring.tally import Tally

HEADINGS = ("DER", "miss", "false", "confusion", "SAD", "JER", "ref-spk", "hyp-spk", "seconds")


class Cell(NamedTuple):
    text: str
    bold: bool = False


def format_score_table(scores: Scores, by: str) -> Iterator[str]:
    """Yield a row for each recording or subdomain, as `by` selects. The overall row is last, for `tail -1`."""
    yield f"# {scores.protocol}; errors in percent"
    yield from _format_partial_note(scores)
    rows = [[Cell(name), *_format_tally(tally)] for name, tally in _get_tallies(scores, by).items()]
    overall = [Cell(cell.text, True) for cell in [Cell("OVERALL"), *_format_tally(scores.overall)]]
    yield from _align_columns([by, *HEADINGS], [*rows, overall])


def format_comparison_table(
    results: Mapping[str, Scores], by: str, statistics: Mapping[str, Significance]
) -> Iterator[str]:
    """Yield tables of DER by hypothesis, of any intervals, and of all pooled scores. The lowest DER is bold."""
    names = _shorten_paths(list(results))
    all_scores = list(results.values())
    if len({str(scores.protocol) for scores in all_scores}) == 1:
        yield f"# {all_scores[0].protocol}; errors in percent"
    else:
        yield "# the protocols differ; errors in percent"
        yield from (f"# {name}: {scores.protocol}" for name, scores in zip(names, all_scores, strict=True))
    yield from _format_partial_note(all_scores[0])
    groups = [_get_tallies(scores, by) for scores in all_scores]
    rows = [
        [Cell(key), *_format_ders([group.get(key, Tally()) for group in groups])]
        for key in sorted(set().union(*groups))
    ]
    overall = _format_ders([scores.overall for scores in all_scores])
    yield from _align_columns([f"DER by {by}", *names], [*rows, [Cell("OVERALL", True), *overall]])
    yield ""
    if any(significance.interval for significance in statistics.values()):
        interval_heading = f"{CONFIDENCE_LEVEL:.0%} interval"
        headings = ["bootstrap over meetings", "DER", interval_heading, f"less {names[0]}", interval_heading, "p"]
        yield from _align_columns(
            headings, [_format_significance(*row) for row in zip(names, statistics.values(), strict=True)]
        )
        yield ""
    pooled_rows = [
        [Cell(name), der, *_format_tally(scores.overall)[1:]]
        for name, der, scores in zip(names, overall, all_scores, strict=True)
    ]
    yield from _align_columns(["hypothesis", *HEADINGS], pooled_rows)


def _format_significance(name: str, significance: Significance) -> list[Cell]:
    intervals = [
        "-" if interval is None else "{:.2f} to {:.2f}".format(*interval)
        for interval in (significance.interval, significance.difference_interval)
    ]
    p_value = "-" if significance.p is None else f"{significance.p:.4f}"
    return list(
        map(
            Cell,
            [
                name,
                _format_rate(significance.der),
                intervals[0],
                _format_rate(significance.difference),
                intervals[1],
                p_value,
            ],
        )
    )


def _shorten_paths(paths: list[str]) -> list[str]:
    """Return `paths` without their common leading and trailing components."""
    split_paths = [path.split("/") for path in paths]
    for _ in "start", "end":
        while all(len(components) > 1 and components[0] == split_paths[0][0] for components in split_paths):
            split_paths = [components[1:] for components in split_paths]
        split_paths = [components[::-1] for components in split_paths]
    return ["/".join(components) for components in split_paths]


def _format_partial_note(scores: Scores) -> Iterator[str]:
    if scores.unmatched.failed:
        yield f"# partial: without the failed {', '.join(scores.unmatched.failed)}"


def _get_tallies(scores: Scores, by: str) -> dict[str, Tally]:
    return scores.subdomains if by == "subdomain" else scores.recordings


def _format_rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2f}"


def _format_ders(tallies: Sequence[Tally]) -> list[Cell]:
    lowest = min((tally.der for tally in tallies if tally.der is not None), default=-1)
    return [Cell(_format_rate(tally.der), tally.der == lowest) for tally in tallies]


def _format_tally(tally: Tally) -> list[Cell]:
    rates = (tally.der, tally.miss, tally.false_alarm, tally.confusion, tally.speech_error, tally.jer)
    counts = (tally.reference_speakers, tally.hypothesis_speakers)
    return list(map(Cell, [*map(_format_rate, rates), *map(str, counts), f"{tally.seconds['speaker']:.2f}"]))


def _align_columns(headings: list[str], rows: list[list[Cell]]) -> Iterator[str]:
    rows = [[Cell(heading, True) for heading in headings], *rows]
    widths = [max(cell_len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        paddings = [" " * (width - cell_len(cell.text)) for cell, width in zip(row, widths, strict=True)]
        texts = [f"\x1b[1m{cell.text}\x1b[0m" if cell.bold else cell.text for cell in row]
        yield "  ".join([texts[0] + paddings[0], *map(str.__add__, paddings[1:], texts[1:])])
