"""Anguera, Wooters, Peskin and Aguiló: the ICSI-SRI system for RT'05. It is scored on speech without overlap (3.3)."""

from dataclasses import replace

from corpus import CONFERENCE, LECTURE

from papers.findings import OVERLAP_SKIPPED, Close, Lower, PaperRow, PaperTable
from papers.runs import SELECTIVE_SET, SUBDOMAIN_CONDITIONS, Run

SDM = Run(CONFERENCE, "SDM", "icsi/p-pursys")
MDM = Run(CONFERENCE, "MDM", "icsi/p-dspursys")
LECTURES = {
    "SDM": Run(LECTURE, "SDM", "icsi/c-pur12s"),
    "MDM": Run(LECTURE, "MDM", "icsi/c-ttoppur"),
    "MSLA": Run(LECTURE, "MSLA", "icsi/c-nwsdpur12s"),
}
BEST_CONF = "icsi/post-energy"
WEIGHTINGS = "equal", "snr", "correlation", "snr+correlation"


def build_row(label: str, run: Run, der: float | None = None, **paper: float) -> PaperRow:
    return PaperRow(label, run, OVERLAP_SKIPPED, paper if der is None else {"der": der, **paper})


def build_submitted_row(run: Run, der: float) -> PaperRow:
    return build_row(f"{run.condition.lower()}_{run.conf.removeprefix('icsi/')}", run, der)


def build_weighting_rows(run: Run, *ders: float) -> list[PaperRow]:
    """Return a row for each of `WEIGHTINGS`. `ders` are the paper's, in that order."""
    pairs = zip(WEIGHTINGS, ders, strict=True)
    return [build_row(f"{run.condition} {name}", run.with_options(weights=name), der) for name, der in pairs]


def build_table_2() -> PaperTable:
    mdm = build_submitted_row(MDM, 16.33)
    sdm = build_submitted_row(SDM, 15.32)
    one_speaker = {
        condition: build_submitted_row(Run(LECTURE, condition, "icsi/p-omnione"), 12.21) for condition in LECTURES
    }
    detected = build_submitted_row(Run(LECTURE, "MDM", "icsi/c-spnspone"), 12.84)
    clustered = {
        key: build_submitted_row(LECTURES[key], der) for key, der in [("MDM", 10.21), ("SDM", 10.47), ("MSLA", 9.66)]
    }
    walls = build_submitted_row(Run(LECTURE, "MSLA", "icsi/c-wsdpur12s"), 9.78)
    lectures = [one_speaker["MDM"], detected, clustered["MDM"]]
    lectures += [one_speaker["SDM"], clustered["SDM"], one_speaker["MSLA"], clustered["MSLA"]]
    return PaperTable(
        "icsi-table-2",
        "ICSI, table 2: the submitted systems",
        [mdm, sdm, *lectures, walls],
        [
            Lower("In conferences, one microphone beats plain delay-and-sum", [sdm, mdm]),
            Lower("In lectures, speech detection makes the guess of one speaker worse", [one_speaker["MDM"], detected]),
            *(Lower(f"Clustering beats that guess ({key})", [clustered[key], one_speaker[key]]) for key in clustered),
        ],
        note="The paper's figures are those after its bug fixes, where it gives any. On its RT'04 development set, "
        "delay-and-sum beat one microphone, by 15.62 to 21.32.",
    )


def build_weights_table() -> PaperTable:
    conference = build_weighting_rows(MDM, 16.33, 17.02, 16.17, 14.81)
    equal, snr, correlation, both = conference
    lecture = build_weighting_rows(LECTURES["MSLA"], 9.66, 8.94, 9.78, 9.83)
    _, fixed, *adaptive = lecture
    return PaperTable(
        "weights",
        "ICSI, table 3: channel weightings",
        [*conference, *lecture],
        [
            Lower("In conferences, correlation weights beat SNR weights", [correlation, snr]),
            Lower("The two together beat each alone", [both, snr, correlation]),
            Lower("The two together beat equal weights", [both, equal]),
            Lower("In lectures, constant SNR weights beat the adaptive ones", [fixed, *adaptive]),
        ],
    )


def build_perfect_speech_table() -> PaperTable:
    sdm = build_row("SDM", SDM.with_options(speech="reference"), 10.95)
    equal, *others = build_weighting_rows(MDM.with_options(speech="reference"), 11.55, 10.60, 10.50, 10.57)
    return PaperTable(
        "perfect-speech",
        "ICSI, table 4: channel weightings, with perfect speech labels",
        [sdm, equal, *others],
        [
            Lower("One microphone beats equal weights", [sdm, equal]),
            *(Lower(f"{other.label} beats equal weights and one microphone", [other, equal, sdm]) for other in others),
        ],
    )


def build_detectors_table() -> PaperTable:
    def build_pair(
        label: str, model: Run, energy: str, sad: tuple[float, float], der: tuple[float, float]
    ) -> list[PaperRow]:
        return [
            build_row(f"{label} energy", replace(model, conf=energy, overrides=()), der[1], speech_error=sad[1]),
            build_row(f"{label} model", model, der[0], speech_error=sad[0]),
        ]

    pairs = {
        "SDM": build_pair("SDM", SDM, BEST_CONF, (4.7, 5.0), (15.32, 14.65)),
        "MDM, equal weights": build_pair("MDM equal", MDM, BEST_CONF, (5.3, 3.7), (16.33, 13.93)),
        "MDM, weighted": build_pair(
            "MDM snr+correlation",
            MDM.with_options(weights="snr+correlation"),
            "icsi/post-weighted",
            (5.3, 3.7),
            (14.81, 13.97),
        ),
    }
    sdm, *mdm = pairs
    return PaperTable(
        "detectors",
        "ICSI, table 5: energy against model-based speech detection",
        [row for rows in pairs.values() for row in rows],
        [
            Close("The detectors err about alike on one microphone", pairs[sdm], "speech_error"),
            *(Lower(f"The energy detector errs less ({key})", pairs[key], "speech_error") for key in mdm),
            *(Lower(f"The energy detector lowers the DER ({key})", rows) for key, rows in pairs.items()),
        ],
        ("speech_error", "der"),
        "The paper's model-based detector is SRI's, which is not public. Ours has only its structure.",
    )


def build_purification_table() -> PaperTable:
    pairs = [
        [build_row(f"{run.condition} on", run), build_row(f"{run.condition} off", run.with_options(purify=False))]
        for run in (SDM, MDM)
    ]
    quoted = "about 2 points lower, on a development set"
    return PaperTable(
        "purification",
        "ICSI, section 2.5: purification on and off",
        [row for rows in pairs for row in rows],
        [Lower(f"Purification lowers the DER ({rows[0].run.condition})", rows, quoted=quoted) for rows in pairs],
    )


def build_selective_table() -> PaperTable:
    pairs = [
        [
            build_row(f"{key} selective", replace(LECTURES[key], set=SELECTIVE_SET), der),
            build_row(f"{key} baseline", LECTURES[key], baseline_der),
        ]
        for key, baseline_der, der in [("SDM", 10.47, 9.60), ("MDM", 10.21, 8.75), ("MSLA", 9.66, 9.38)]
    ]
    return PaperTable(
        "selective",
        "ICSI, table 6: selective lecture clustering",
        [row for rows in pairs for row in rows],
        [Lower(f"One speaker for -E1 and -E3 lowers the DER ({rows[0].run.condition})", rows) for rows in pairs],
    )


def build_all_conditions_table() -> PaperTable:
    paper = {(CONFERENCE, "SDM"): 14.65, (CONFERENCE, "MDM"): 13.93}
    return PaperTable(
        "icsi-everywhere",
        "ICSI's best system for conferences, unchanged, on every subdomain and condition",
        [build_row(" ".join(key), Run(*key, BEST_CONF), paper.get(key)) for key in SUBDOMAIN_CONDITIONS],
    )


TABLES = [
    build_table_2(),
    build_weights_table(),
    build_perfect_speech_table(),
    build_detectors_table(),
    build_purification_table(),
    build_selective_table(),
    build_all_conditions_table(),
]
