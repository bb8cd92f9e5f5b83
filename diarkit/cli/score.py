"""`diarkit score`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from diarkit.errors import InputError

Uem = Annotated[Path | None, typer.Option(help="Score only these regions. Else a data directory's, or all.")]
Collar = Annotated[float, typer.Option(help="Seconds left out to each side of a reference boundary.")]
SkipOverlap = Annotated[bool, typer.Option(help="Leave out the time where reference turns overlap.")]


def score(
    ref: Annotated[Path, typer.Argument(metavar="REF", help="The reference: an RTTM or a data directory.")],
    hyp: Annotated[
        list[Path], typer.Argument(metavar="HYP...", help="An RTTM or a data directory; several are compared.")
    ],
    uem: Uem = None,
    collar: Collar = 0.0,
    skip_overlap: SkipOverlap = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    by: Annotated[Literal["recording", "subdomain"], typer.Option(help="The unit of a table row.")] = "recording",
    allow_partial: Annotated[bool, typer.Option(help="Leave out the meetings that failed in a HYP.")] = False,
    linked: Annotated[
        bool, typer.Option("--linked", help="Map speakers once for all recordings, as for `link`.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the resampling, with several HYP.")] = 0,
) -> None:
    """Score hypotheses: DER and its parts, speech detection error (SAD), JER and speaker counts."""
    from diarkit.api.score import score_hypotheses
    from diarkit.scoring.significance import significance
    from diarkit.scoring.table import format_comparison_table, format_score_table

    if len(set(hyp)) < len(hyp):
        raise InputError(f"{max(hyp, key=hyp.count)} is given twice as HYP")
    results = score_hypotheses(ref, hyp, uem, collar, skip_overlap, allow_partial, linked)
    if by == "subdomain" and not all(scores.subdomains for scores in results):
        raise InputError("--by subdomain needs REF or HYP to be a data directory with a meeting2subdomain table")
    scores_by_name = dict(zip(map(str, hyp), results, strict=True))
    if len(hyp) == 1:
        typer.echo(
            json.dumps(results[0].to_dict(), indent=2) if as_json else "\n".join(format_score_table(results[0], by))
        )
    elif as_json:
        hypotheses = {name: scores.to_dict() for name, scores in scores_by_name.items()}
        test_results = {name: vars(result) for name, result in significance(scores_by_name, seed=seed).items()}
        typer.echo(json.dumps({"hypotheses": hypotheses, "significance": test_results}, indent=2))
    else:
        typer.echo("\n".join(format_comparison_table(scores_by_name, by, significance(scores_by_name, seed=seed))))
