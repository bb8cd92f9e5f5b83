"""The tables of both papers, by name."""

from console import parse_names

from papers import icsi, lia
from papers.findings import PaperTable
from papers.runs import Run

TABLES = {table.name: table for table in [*icsi.TABLES, *lia.TABLES]}


def choose_tables(only: str = "") -> list[PaperTable]:
    return [TABLES[name] for name in parse_names(only, TABLES, "table")]


def list_runs(tables: list[PaperTable]) -> list[Run]:
    return list(dict.fromkeys(row.run for table in tables for row in table.rows))
