#!/usr/bin/env python3
"""Score a list of results, and print them as one table."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

from corpus import Part, read_notes
from results import SystemResult, compute_cpu_per_hour, compute_cpu_ratio, read_results
from typer import Argument, Option
from typeset import TypesetTable, format_latex_table, format_markdown_table, format_plain_table

import diarkit
from diarkit.api.score import NO_SUBDOMAIN
from diarkit.cli import script
from diarkit.errors import DiarkitError, InputError
from diarkit.formats.exports.spreadsheet import format_csv
from diarkit.formats.rttm import read_rttm
from diarkit.formats.text import write_lines
from diarkit.scoring.tally import Tally, pool_tallies

TableRow = dict[str, Any]

LABEL_COLUMNS = ["set", "condition", "audio", "subdomain", "system", "speech"]
RATE_HEADINGS = {"der": "DER", "miss": "miss", "false_alarm": "FA", "confusion": "conf", "speech_error": "SAD"}
TRAILING_RATE_HEADINGS = {"jer": "JER"}  # last in the CSV files, so that the other columns keep their indices
PROTOCOL_COLUMNS = ["collar", "overlap", "uem", "speakers_given", "options"]
EXCLUDED_STATUSES = ["failed", "left_out", "unscored"]  # of meetings that are in no error rate
CPU_COLUMNS = ["cpu_s_per_hour", "cpu_from_earlier_run"]
SUMMARY_COLUMNS = [
    *LABEL_COLUMNS,
    "meetings",
    *EXCLUDED_STATUSES,
    *RATE_HEADINGS,
    "speakers",
    *CPU_COLUMNS,
    *PROTOCOL_COLUMNS,
]
MEETING_COLUMNS = [
    *LABEL_COLUMNS,
    "meeting",
    "status",
    *RATE_HEADINGS,
    "speakers",
    "reference_speakers",
    *PROTOCOL_COLUMNS,
    "note",
]
CPU_RATIO_PREFIX = "cpu_ratio_to_"
POOLED_LABEL = "all"

CollarOption = Annotated[float, Option(min=0, help="Seconds not scored on each side of a reference boundary.")]
SkipOverlapOption = Annotated[bool, Option(help="Do not score overlapped speech.")]


def compute_cost_cells(result: SystemResult, results: list[SystemResult]) -> TableRow:
    peers = [other for other in results if other.peer and other.data == result.data and other is not result]
    return {
        "cpu_s_per_hour": compute_cpu_per_hour(result.costs),
        "cpu_from_earlier_run": any(cost.kept for cost in result.costs),
        **{CPU_RATIO_PREFIX + peer.system: compute_cpu_ratio(result, peer) for peer in peers},
    }


def read_label_cells(result: SystemResult) -> TableRow:
    return asdict(Part.from_data_dir(Path(result.data))) | {"system": result.system, "options": result.options}


def get_rate_cells(tally: Tally) -> TableRow:
    return {rate: getattr(tally, rate) for rate in RATE_HEADINGS | TRAILING_RATE_HEADINGS}


def score_meetings(result: SystemResult, collar: float, skip_overlap: bool) -> Iterator[TableRow]:
    """Yield a row for every meeting that the set should have, whatever its status. Scored rows have a `tally`."""
    if result.hypothesis is None:
        return
    data = diarkit.DataDir(result.data)
    hypothesis = Path(result.hypothesis)
    notes = read_notes(data.path)
    succeeded_ids = data.meetings.keys() - result.failed.keys()
    scored_ids = {meeting_id for meeting_id in succeeded_ids if data.meetings[meeting_id].reference}
    labels = read_label_cells(result) | {"speech": result.speech, "speakers_given": result.speakers_given}
    labels |= {"collar": collar, "overlap": "skipped" if skip_overlap else "scored"}
    if scored_ids:
        scores = diarkit.score(data, hypothesis, collar=collar, skip_overlap=skip_overlap, allow_partial=True)
        labels["uem"] = scores.protocol.uem
    rttm_path = hypothesis / "rttm" if hypothesis.is_dir() else hypothesis
    annotations = read_rttm(rttm_path) if succeeded_ids - scored_ids else {}
    for meeting_id in sorted({*data.meetings, *notes}):
        row = labels | {
            "meeting": meeting_id,
            "status": "left_out",
            "subdomain": None,
            "note": notes.get(meeting_id, ""),
        }
        if meeting_id in data.meetings:
            row["subdomain"] = data.meetings[meeting_id].subdomain or NO_SUBDOMAIN
        if meeting_id in result.failed:
            row |= {"status": "failed", "note": " ".join(result.failed[meeting_id].split())}
        elif meeting_id in scored_ids:
            tally = scores.recordings[meeting_id]
            row |= {"status": "scored", "tally": tally, **get_rate_cells(tally)}
            row |= {"speakers": tally.hypothesis_speakers, "reference_speakers": tally.reference_speakers}
        elif meeting_id in succeeded_ids:
            speakers = {turn.speaker for turn in annotations[meeting_id].turns} if meeting_id in annotations else ()
            row |= {"status": "unscored", "speakers": len(speakers), "note": "no reference, so not scored"}
        yield row


def pool_rows(meeting_rows: list[TableRow], subdomain: str = POOLED_LABEL) -> TableRow:
    tally = pool_tallies(row["tally"] for row in meeting_rows if "tally" in row)
    speaker_counts = [row["speakers"] for row in meeting_rows if "speakers" in row]
    return {
        **{name: meeting_rows[0][name] for name in LABEL_COLUMNS + PROTOCOL_COLUMNS if name in meeting_rows[0]},
        "subdomain": subdomain,
        **{status: sum(row["status"] == status for row in meeting_rows) for status in EXCLUDED_STATUSES},
        "meetings": tally.recordings,
        "speakers": mean(speaker_counts) if speaker_counts else None,
        **get_rate_cells(tally),
    }


def summarize_result(
    result: SystemResult, results: list[SystemResult], meeting_rows: list[TableRow]
) -> Iterator[TableRow]:
    """Yield a row for the whole set, then for each subdomain if there are several. Only the first has CPU times."""
    costs = compute_cost_cells(result, results) if result.costs else {}
    if result.hypothesis is None:
        labels = read_label_cells(result)
        yield labels | {"subdomain": POOLED_LABEL, "meetings": len(diarkit.DataDir(result.data).meetings)} | costs
        return
    yield pool_rows(meeting_rows) | costs
    subdomains = sorted({row["subdomain"] for row in meeting_rows} - {None})
    if len(subdomains) > 1:
        for subdomain in subdomains:
            yield pool_rows([row for row in meeting_rows if row["subdomain"] == subdomain], subdomain)


def get_part_key(row: TableRow) -> tuple[str, str]:
    return row["set"], row["condition"]


def sort_rows(rows: list[TableRow]) -> list[TableRow]:
    """Group the rows by part and then by subdomain, with the pooled rows first."""
    part_keys = list(dict.fromkeys(map(get_part_key, rows)))
    return sorted(
        rows, key=lambda row: (part_keys.index(get_part_key(row)), row["subdomain"] != POOLED_LABEL, row["subdomain"])
    )


def format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def format_ratio(ratio: float) -> str:
    return f"1/{1 / ratio:.1f} of" if ratio < 1 else f"{ratio:.1f} x"


def format_cells(row: TableRow) -> dict[str, str]:
    """Return the cells that follow the labels, by heading."""
    cpu_text = format_number(row["cpu_s_per_hour"]) if "cpu_s_per_hour" in row else ""
    if row.get("cpu_from_earlier_run"):
        cpu_text += "*"
    ratios = [
        f"{format_ratio(value)} {column.removeprefix(CPU_RATIO_PREFIX)}"
        for column, value in row.items()
        if column.startswith(CPU_RATIO_PREFIX) and value
    ]
    return {
        "n": str(row["meetings"]),
        **{status.replace("_", " "): str(row.get(status) or "") for status in EXCLUDED_STATUSES},
        **{heading: format_number(row.get(rate)) for rate, heading in (RATE_HEADINGS | TRAILING_RATE_HEADINGS).items()},
        "speakers": format_number(row["speakers"]) if row.get("unscored") else "",
        "CPU s/h": cpu_text,
        "CPU against peers": ", ".join(ratios),
    }


def build_table(rows: list[TableRow]) -> TypesetTable:
    """Return the table of `rows`, grouped by part, without empty columns."""
    headings = [heading for heading in format_cells(rows[0]) if any(format_cells(row)[heading] for row in rows)]

    def format_row(row: TableRow) -> list[str]:
        cells = format_cells(row)
        return [row.get(label, "-") for label in LABEL_COLUMNS] + [cells[heading] for heading in headings]

    groups = [list(map(format_row, group)) for _, group in groupby(rows, get_part_key)]
    cell_alignments = "".join("<" if heading == "CPU against peers" else ">" for heading in headings)
    return TypesetTable([*LABEL_COLUMNS, *headings], groups, "<" * len(LABEL_COLUMNS) + cell_alignments)


def format_legend(rows: list[TableRow], collar: float, skip_overlap: bool) -> Iterator[str]:
    uems = {row["uem"] for row in rows if "uem" in row}
    uem = "within the UEM" if uems == {"all"} else "no UEM" if uems <= {"none"} else "a UEM for some meetings"
    bounded_systems = " ".join(dict.fromkeys(row["system"] for row in rows if row.get("speakers_given")))
    counts = f"speaker counts or bounds given to {bounded_systems}" if bounded_systems else "speaker counts not given"
    yield f"Protocol: collar {collar:g} s, overlap {'skipped' if skip_overlap else 'scored'}, {uem}, {counts}."
    yield "Errors in percent, pooled over n meetings. DER = miss + FA + conf; SAD is the speech detection error."
    yield "JER is the Jaccard error rate, which takes no notice of a collar or of skipped overlap."
    if any(row.get(status) for row in rows for status in EXCLUDED_STATUSES):
        yield "Failed, left out and unscored meetings are not among the n, and in no error figure."
    if any(row.get("unscored") for row in rows):
        yield "speakers: the mean number found in a meeting."
    if any("cpu_s_per_hour" in row for row in rows):
        yield "CPU s/h: user + system seconds per hour of audio, children included, net of start-up, on one thread."
    if any(row.get("cpu_from_earlier_run") for row in rows):
        yield "* Measured in an earlier run, and compared only with figures of that run."
    for options in dict.fromkeys(row["options"] for row in rows if row["options"]):
        systems = dict.fromkeys(row["system"] for row in rows if row["options"] == options)
        yield f"Options of {' '.join(systems)}: {options}"


def format_meeting_notes(meeting_rows: list[TableRow]) -> Iterator[str]:
    """Return a line for each distinct note, with the meetings to which it applies."""
    meetings_by_note: dict[tuple[str, str], dict[str, None]] = {}
    for row in meeting_rows:
        if row["note"]:
            part_name = "_".join(get_part_key(row))
            heading = f"FAILED in {part_name}, {row['system']}" if row["status"] == "failed" else part_name
            meetings_by_note.setdefault((heading, row["note"]), {})[row["meeting"]] = None
    return (f"{heading}: {' '.join(ids)}: {note}" for (heading, note), ids in meetings_by_note.items())


def round_csv_cell(value: Any) -> Any:
    return round(value, 4) if isinstance(value, float) else value


def write_csv(path: Path, columns: list[str], rows: list[TableRow]) -> None:
    cells = [[round_csv_cell(row.get(column, "")) for column in columns] for row in rows]
    write_lines(path, format_csv([columns, *cells]))


def main(
    results: Annotated[
        Path, Argument(help="A list of results. The table is saved beside it: .txt, .md, .tex, .csv and .meetings.csv.")
    ],
    collar: CollarOption = 0,
    skip_overlap: SkipOverlapOption = False,
) -> None:
    """Print DER and CPU time by set, condition, subdomain and system. Exits with 1 if a meeting had failed."""
    system_results = read_results(results)
    if not system_results:
        raise InputError(f"{results}: no system has a result")
    rows: list[TableRow] = []
    meeting_rows = []
    for result in system_results:
        result_rows = list(score_meetings(result, collar, skip_overlap))
        meeting_rows += result_rows
        rows += summarize_result(result, system_results, result_rows)
    rows = sort_rows(rows)
    table = build_table(rows)
    notes = [*format_legend(rows, collar, skip_overlap), *format_meeting_notes(meeting_rows)]
    lines = [*format_plain_table(table), "", *notes]
    ratio_columns = sorted({column for row in rows for column in row if column.startswith(CPU_RATIO_PREFIX)})
    write_csv(results.with_suffix(".csv"), [*SUMMARY_COLUMNS, *ratio_columns, *TRAILING_RATE_HEADINGS], rows)
    write_csv(results.with_suffix(".meetings.csv"), [*MEETING_COLUMNS, *TRAILING_RATE_HEADINGS], meeting_rows)
    write_lines(results.with_suffix(".txt"), lines)
    write_lines(results.with_suffix(".md"), format_markdown_table(table, notes))
    write_lines(results.with_suffix(".tex"), format_latex_table(table, notes))
    print(*lines, sep="\n")
    if any(result.failed for result in system_results):
        raise DiarkitError("the table lacks the meetings that failed")


if __name__ == "__main__":
    script(main)
