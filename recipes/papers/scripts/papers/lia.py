"""Fredouille and Evans: the LIA system for RT'07. It is scored with overlap, NIST's primary metric (section 3)."""

from itertools import chain

from corpus import COFFEE, CONFERENCE, LECTURE, SUBDOMAINS

from papers.findings import (
    OVERLAP_SCORED,
    OVERLAP_SKIPPED,
    BestLower,
    Close,
    Lower,
    OptimaDiffer,
    PaperRow,
    PaperTable,
    Swings,
)
from papers.runs import SUBDOMAIN_CONDITIONS, Run

SUBMITTED = Run(CONFERENCE, "MDM", "lia/submitted")
THRESHOLDS = -200, -300, -400, -500, -600, -700  # the range that the text of section 4 names
ERROR_COMPONENTS = "miss", "false_alarm", "confusion", "der"
TABLE_3 = {
    (CONFERENCE, "MDM"): (4.5, 2.0, 17.7, 24.2),
    (CONFERENCE, "SDM"): (4.7, 2.1, 17.7, 24.5),
    (LECTURE, "ADM"): (4.1, 7.2, 19.3, 30.5),
    (LECTURE, "MDM"): (3.4, 6.9, 20.9, 31.2),
    (LECTURE, "SDM"): (3.6, 6.5, 19.4, 29.5),
    (COFFEE, "ADM"): (3.5, 3.6, 19.2, 26.4),
    (COFFEE, "MDM"): (3.0, 5.0, 17.5, 25.5),
    (COFFEE, "SDM"): (3.3, 4.6, 18.4, 26.3),
}


def name_components(figures: tuple[float, ...]) -> dict[str, float]:
    return dict(zip(ERROR_COMPONENTS, figures, strict=True)) if figures else {}


def build_table_3() -> PaperTable:
    rows = {
        key: PaperRow(" ".join(key), Run(*key, SUBMITTED.conf), OVERLAP_SCORED, name_components(TABLE_3.get(key, ())))
        for key in SUBDOMAIN_CONDITIONS
    }
    conference, lecture, coffee = (rows[subdomain, "MDM"] for subdomain in SUBDOMAINS)
    subdomain_rows = {subdomain: [rows[key] for key in TABLE_3 if key[0] == subdomain] for subdomain in SUBDOMAINS}
    return PaperTable(
        "lia-table-3",
        "LIA, table 3: the submitted system on every subdomain and condition",
        list(rows.values()),
        [
            *(
                Close(f"More microphones make little difference ({name})", group)
                for name, group in subdomain_rows.items()
            ),
            Lower("Conferences are easiest", [conference, coffee, lecture]),
            Close("Coffee breaks are much like conferences", [conference, coffee]),
            Lower("Lectures have more false alarms than conferences", [conference, lecture], "false_alarm"),
        ],
        ERROR_COMPONENTS,
    )


def build_overlap_table() -> PaperTable:
    rows = [
        PaperRow("overlap scored", SUBMITTED, OVERLAP_SCORED, name_components(TABLE_3[CONFERENCE, "MDM"])),
        PaperRow("overlap skipped", SUBMITTED, OVERLAP_SKIPPED, name_components((0.8, 2.2, 18.6, 21.5))),
    ]
    return PaperTable(
        "overlap", "LIA, table 2: the submitted system, with and without overlap", rows, rates=ERROR_COMPONENTS
    )


def build_selection_table() -> PaperTable:
    maximum, median = (
        [PaperRow(f"{name} {value}", run.with_options(local_threshold=value), OVERLAP_SCORED) for value in THRESHOLDS]
        for name, run in [("maximum", SUBMITTED), ("median", Run(CONFERENCE, "MDM", "lia/median"))]
    )
    rows = [*maximum, *median]
    return PaperTable(
        "selection",
        "LIA, section 4: maximum against median selection, over the clustering threshold",
        rows,
        [
            Swings(
                "The threshold can sway a meeting's DER widely",
                rows,
                quoted="2.9 to 38 in VT-1500",
                group_size=len(THRESHOLDS),
                between="thresholds, with one selection",
            ),
            Swings(
                "So can the selection",
                list(chain(*zip(maximum, median, strict=True))),
                quoted="15.5 (maximum -600) to 50.6 (median -600) in VT-1430",
                between="the selections, at one threshold",
            ),
            OptimaDiffer(
                "Each selection has its own best threshold", rows, quoted="maximum -300, median -200 on RT'07"
            ),
            BestLower("Tuning both on the test data beats the submitted system", rows, quoted="19.2, 24.2"),
        ],
        note="The paper plots this sweep and tabulates none of it. The best row is chosen on the data that score it, "
        "here as there, so it is no estimate for other meetings.",
    )


def build_delays_table() -> PaperTable:
    rows = [
        PaperRow(label, Run(CONFERENCE, "MDM", f"lia/{conf}"), OVERLAP_SCORED, {"der": der})
        for label, conf, der in [
            ("oracle with SDM reference", "oracle-sdm", 15.3),
            ("oracle with automatic reference", "oracle-auto", 15.2),
            ("delays alone", "delays-alone", 40.8),
            ("joined", "delays-joined", 30.5),
            ("cepstra alone", "submitted", 21.5),
        ]
    ]
    sdm, auto, alone, joined, cepstra = rows
    return PaperTable(
        "delays",
        "LIA, table 4: delay features, alone and joined with the cepstra",
        rows,
        [
            Close("To the oracle, the reference channel makes little difference", [sdm, auto]),
            Lower("Delays alone do worse than the oracle", [auto, alone]),
            Lower("Delays alone do worse than cepstra alone", [cepstra, alone]),
            Lower("Joined, they do better than delays alone", [joined, alone]),
            Lower("Joined, they still do worse than cepstra alone", [cepstra, joined]),
        ],
        note="The oracle rows take their turns and speaker models from the reference, and are no system's result. "
        "The paper's figure for cepstra alone is from its table 1, for the same RT'06 meetings.",
    )


TABLES = [build_table_3(), build_overlap_table(), build_selection_table(), build_delays_table()]
