"""Formatting of a table as plain text, Markdown and LaTeX, with the cells escaped."""

import re
from itertools import chain
from typing import NamedTuple

from diarkit.transcripts.minutes import escape_markdown

LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "-": "-{}"}
LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
LATEX_ESCAPES |= {"[": "{[}", "]": "{]}", "*": "{*}"}
LATEX_ESCAPES |= {character: "\\" + character for character in "&%$#_{}"}


class TypesetTable(NamedTuple):
    header: list[str]
    groups: list[list[list[str]]]  # groups of rows of cells; a horizontal rule precedes each group
    alignments: str  # `<` or `>` for each column


def format_plain_table(table: TypesetTable) -> list[str]:
    widths = [max(map(len, column)) for column in zip(table.header, *chain(*table.groups), strict=True)]

    def format_row(row: list[str]) -> str:
        cells = zip(row, table.alignments, widths, strict=True)
        return "  ".join(f"{text:{alignment}{width}}" for text, alignment, width in cells).rstrip()

    rule = ["-" * width for width in widths]
    return [format_row(table.header), *(format_row(row) for group in table.groups for row in [rule, *group])]


def format_markdown_table(table: TypesetTable, notes: list[str]) -> list[str]:
    rule = "|" + "".join("---|" if alignment == "<" else "---:|" for alignment in table.alignments)
    header, *rows = (f"| {' | '.join(map(escape_markdown, row))} |" for row in chain([table.header], *table.groups))
    return [header, rule, *rows, "", *(f"- {escape_markdown(note)}" for note in notes)]


def format_latex_table(table: TypesetTable, notes: list[str]) -> list[str]:
    r"""Return a `tabular` for `\input`, which needs the package booktabs. `notes` become comments, for a caption."""

    def format_row(row: list[str]) -> str:
        cells = (re.sub(r"-(?=-)|[^-]", lambda match: LATEX_ESCAPES.get(match[0], match[0]), text) for text in row)
        return " & ".join(cells) + r" \\"

    columns = table.alignments.replace("<", "l").replace(">", "r")
    body = [line for group in table.groups for line in [r"\midrule", *map(format_row, group)]]
    tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", format_row(table.header), *body, r"\bottomrule"]
    return [*(f"% {' '.join(note.split())}" for note in notes), *tabular, r"\end{tabular}"]
