#!/usr/bin/env python3
"""Score the runs as each paper did, and print its tables and findings beside ours."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from corpus import Part, read_parts
from make_table import POOLED_LABEL, RATE_HEADINGS, write_csv
from papers.catalogue import choose_tables
from papers.findings import FAILS, HOLDS, RULES, UNTESTED, PaperRow, PaperTable, Rates, RowFigures
from results import SystemResult, read_results
from typer import Argument, Option
from typeset import TypesetTable, format_plain_table

import diarkit
from diarkit.cli import script
from diarkit.formats.text import write_lines
from diarkit.scoring.scores import Scores
from diarkit.scoring.tally import Tally

PAPER_COLUMN_PREFIX = "paper_"
CSV_COLUMNS = ["table", "row", "set", "condition", "system", "meeting", "audio", "given", "collar", "overlap", "uem"]
CSV_COLUMNS += [*RATE_HEADINGS, *(PAPER_COLUMN_PREFIX + rate for rate in RATE_HEADINGS)]
GIVEN_LABELS = {"detected": "", "oracle": "ORACLE"}  # by the source of the speech regions; any other gives "speech"
LINE_WIDTH = 120
PREAMBLE = [
    "THE DATA DIFFER. The papers' figures are for NIST's RT'05 to RT'07 meetings, which are real and are not "
    "distributed with diarkit. Ours are for the meetings that this recipe was given, whose audio is {audio}. Unless "
    "those are NIST's, compare which way a difference goes, and not the figures themselves.",
    "Errors are in percent, pooled over n meetings, with the paper's in brackets. DER = miss + FA + conf; SAD is the "
    "speech detection error. Each row is scored as in its paper, with NIST's collar. `given` is what the system was "
    "told: nothing, speaker counts, the reference's speech, or as an ORACLE its very turns.",
]

score_cached = cache(diarkit.score)


class ScoredRow(NamedTuple):
    part: Part
    scores: Scores

    @property
    def figures(self) -> RowFigures:
        by_meeting = {key: get_rates(tally) for key, tally in self.scores.recordings.items() if tally.der is not None}
        return RowFigures(get_rates(self.scores.overall), by_meeting)

    @property
    def labels(self) -> dict[str, Any]:
        protocol = self.scores.protocol
        given = [GIVEN_LABELS.get(protocol.speech or "detected", "speech"), "counts" if protocol.speakers_given else ""]
        return {
            "audio": self.part.audio,
            "given": "+".join(filter(None, given)) or "nothing",
            "collar": protocol.collar,
            "overlap": "skipped" if protocol.skip_overlap else "scored",
            "uem": protocol.uem,
        }


def get_rates(tally: Tally) -> Rates:
    return {rate: getattr(tally, rate) for rate in RATE_HEADINGS if getattr(tally, rate) is not None}


def score_rows(table: PaperTable, parts: Mapping[str, Part], results: list[SystemResult]) -> dict[PaperRow, ScoredRow]:
    """Score the rows that have a result and reference speech."""
    results_by_run = {(Path(result.data).name, result.system): result for result in results}
    scored_rows = {}
    for row in table.rows:
        result = results_by_run.get((row.run.data, row.run.system))
        if result and row.run.data in parts:
            scores = score_cached(result.data, result.hypothesis, **row.protocol._asdict())
            if scores.overall.der is not None:
                scored_rows[row] = ScoredRow(parts[row.run.data], scores)
    return scored_rows


def format_row(row: PaperRow, rates: list[str], scored: ScoredRow | None, unscored_reason: str) -> list[str]:
    measured = scored.figures.pooled if scored else {}
    cells = []
    for rate in rates:
        cells += [f"{measured[rate]:.2f}" if measured else "-", f"({row.paper[rate]})" if rate in row.paper else ""]
    if not scored:
        return [row.label, row.run.data, "-", *cells, "", "", unscored_reason]
    labels = scored.labels
    protocol = f"collar {labels['collar']:g} s, overlap {labels['overlap']}"
    protocol += {"all": "", "some": ", some without UEM", "none": ", no UEM"}[labels["uem"]]
    meeting_count = str(scored.scores.overall.recordings)
    return [row.label, row.run.data, meeting_count, *cells, labels["audio"], labels["given"], protocol]


def format_paper_table(
    table: PaperTable, parts: Mapping[str, Part], scored_rows: Mapping[PaperRow, ScoredRow]
) -> Iterator[str]:
    """Yield the lines of `table`. A row without data is shown only if the paper has figures for it."""
    rate_headings = [text for rate in table.rates for text in (RATE_HEADINGS[rate], "(paper)")]
    header = ["", "data", "n", *rate_headings, "audio", "given", "protocol"]
    body = [
        format_row(
            row, list(table.rates), scored_rows.get(row), "no result" if row.run.data in parts else "no such data"
        )
        for row in table.rows
        if row.run.data in parts or row.paper
    ]
    yield from ["", f"== {table.title} [{table.name}]", ""]
    yield from format_plain_table(TypesetTable(header, [body], "<<>" + "><" * len(table.rates) + "<<<"))
    if table.note:
        yield from ["", *textwrap.wrap(table.note, LINE_WIDTH)]


def build_csv_rows(table: PaperTable, scored_rows: Mapping[PaperRow, ScoredRow]) -> Iterator[dict[str, Any]]:
    for row, scored in scored_rows.items():
        labels = {"table": table.name, "row": row.label, "set": row.run.set, "condition": row.run.condition}
        labels |= {"system": row.run.system, **scored.labels}
        paper_rates = {PAPER_COLUMN_PREFIX + rate: value for rate, value in row.paper.items()}
        yield {**labels, "meeting": POOLED_LABEL, **scored.figures.pooled, **paper_rates}
        yield from ({**labels, "meeting": key, **rates} for key, rates in scored.figures.meetings.items())


def format_preamble(parts: Mapping[str, Part]) -> Iterator[str]:
    audio = " and ".join(sorted({part.audio for part in parts.values()}))
    for paragraph in PREAMBLE:
        yield from [*textwrap.wrap(paragraph.format(audio=audio), LINE_WIDTH), ""]
    yield from ["Rules:", *(f"  {rule}" for rule in RULES)]


def main(
    data: Annotated[Path, Argument(help="From prepare_papers.py.")],
    results: Annotated[Path, Argument(help="From run_papers.py. The report is saved beside it, as .txt and .csv.")],
    only: Annotated[str, Option(help="Names of tables, in quotes; by default all.")] = "",
) -> None:
    """Print each table with the paper's figures, and whether each finding holds. No verdict is an error."""
    tables = choose_tables(only)
    system_results = read_results(results)
    parts = {part.name: part for part in read_parts(data).values()}
    lines = list(format_preamble(parts))
    outcome_counts = Counter[str]()
    csv_rows: list[dict[str, Any]] = []
    for table in tables:
        scored_rows = score_rows(table, parts, system_results)
        lines += format_paper_table(table, parts, scored_rows)
        csv_rows += build_csv_rows(table, scored_rows)
        for claim in table.claims:
            outcome, evidence = claim.evaluate({row: scored.figures for row, scored in scored_rows.items()})
            outcome_counts[outcome] += 1
            lines += ["", f"{claim.text}: {outcome}", f"  rule:  {RATE_HEADINGS[claim.rate]}, {claim.rule}"]
            lines += [f"  paper: {claim.paper}", f"  ours:  {evidence}"]
    totals = ", ".join(f"{outcome} {outcome_counts[outcome]}" for outcome in (HOLDS, FAILS, UNTESTED))
    lines += ["", f"== Findings: {totals}"]
    write_csv(results.with_suffix(".csv"), CSV_COLUMNS, csv_rows)
    write_lines(results.with_suffix(".txt"), lines)
    print(*lines, sep="\n")


if __name__ == "__main__":
    script(main)
