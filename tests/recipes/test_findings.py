import importlib
import subprocess
from dataclasses import replace

import pytest
from outside import ROOT

from diarkit.config import Settings
from diarkit.datadir.reader import DataDir
from diarkit.formats.conf import read_conf
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import read_rttm

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "local")
    patch.syspath_prepend(ROOT / "recipes/papers/scripts")
    corpus, catalogue, findings, runs = map(
        importlib.import_module, ["corpus", "papers.catalogue", "papers.findings", "papers.runs"]
    )

CONF = ROOT / "recipes/papers/conf"
TABLES = catalogue.choose_tables()
TABULATED_CLAIMS = [claim for table in TABLES for claim in table.claims if not claim.quoted]


def judge_claim(kind, *ders, **options):
    """Judge a claim of class `kind`. Each of `ders` is one row's DER: a number, or a dict keyed by meeting."""
    run = runs.Run("conference", "MDM", "x")
    rows = [findings.PaperRow(f"row {index}", run, findings.OVERLAP_SCORED) for index in range(len(ders))]
    by_row = {row: der if isinstance(der, dict) else {"m": der} for row, der in zip(rows, ders, strict=True) if der}
    measured = {
        row: findings.RowFigures({"der": sum(der.values()) / len(der)}, {key: {"der": der[key]} for key in der})
        for row, der in by_row.items()
    }
    return getattr(findings, kind)("a claim", rows, **options).evaluate(measured)


@pytest.mark.parametrize(
    ("kind", "ders", "holds"),
    [
        ("Lower", (10.2, 10.3), True),
        ("Lower", (10.21, 10.3), False),
        ("Lower", (10, 10), False),
        ("Lower", (11, 10), False),
        ("Lower", (10, 12, 9), False),
        ("Close", (10.1, 12.1, 11), True),
        ("Close", (11, 12.11, 10.1), False),
        ("BestLower", (10, 12, 9.9), True),
        ("BestLower", (10, 12, 9.95), False),
        ("Swings", (15, 5, 6, 6), True),
        ("Swings", (5, 14, 30, 39), False),
        ("Swings", ({"a": 5, "b": 20}, {"a": 20, "b": 5}), True),
        ("OptimaDiffer", (5, 6, 8, 7), True),
        ("OptimaDiffer", (5, 6, 7, 8), False),
        ("OptimaDiffer", (5, 5.05, 8, 7), False),
    ],
)
def test_claim_verdict_follows_its_rule(kind, ders, holds):
    assert judge_claim(kind, *ders).outcome == ("holds" if holds else "does not hold")


def test_verdict_uses_pooled_der_and_counts_meetings():
    verdict = judge_claim("Lower", {"a": 1, "b": 10, "c": 10}, {"a": 22, "b": 7, "c": 7})
    assert verdict == ("holds", "7.00, 12.00 (true of 1 of 3 meetings)")


def test_claim_is_not_tested_without_comparable_figures():
    assert judge_claim("Lower", 5, None) == ("not tested", "no figure for row 1")
    assert judge_claim("Lower", {"a": 1}, {"a": 9, "b": 9}) == ("not tested", "the rows differ in their meetings")


@pytest.mark.parametrize("claim", TABULATED_CLAIMS, ids=lambda claim: claim.text)
def test_claim_holds_for_the_published_figures(claim):
    assert claim.evaluate({row: findings.RowFigures(row.paper, {}) for row in claim.rows}).outcome == "holds"


def test_identical_icsi_runs_have_the_same_published_der():
    der_by_run = {}
    for row in (row for table in TABLES for row in table.rows if "icsi" in row.run.conf and row.paper):
        key = row.run.data, Settings.from_options(row.run.read_options(CONF))
        assert der_by_run.setdefault(key, row.paper["der"]) == row.paper["der"], row.label


def test_every_conf_file_is_used_and_listed():
    used = {CONF / f"{run.conf}.conf" for run in catalogue.list_runs(TABLES)}
    assert used == set(CONF.glob("*/*.conf"))
    readme, script = ((CONF.parent / name).read_text() for name in ("README.md", "run.sh"))
    assert all(f"`{path.relative_to(CONF)}`" in readme for path in used)
    assert all(f"`{table.name}`" in readme and table.name in script for table in TABLES)


@pytest.mark.parametrize(
    ("conf", "signal", "sad", "clusters", "duration"),
    [
        ("p-dspursys", "beam", "hmm", 10, 3),
        ("p-pursys", "first", "hmm", 10, 3),
        ("c-ttoppur", "best", "none", 5, 5),
        ("c-pur12s", "first", "none", 5, 12),
        ("c-nwsdpur12s", "beam", "none", 5, 12),
        ("c-wsdpur12s", "beam", "none", 5, 12),
        ("post-energy", "beam", "energy", 10, 3),
        ("post-weighted", "beam", "energy", 10, 3),
    ],
)
def test_icsi_conf_matches_table_1(conf, signal, sad, clusters, duration):
    expected = {"signal": signal, "sad": sad, "initial_clusters": clusters, "min_duration": duration}
    expected |= {"purify_threshold": -50, "frame_step": 1}
    expected |= dict.fromkeys(["shortlist", "merge_frames", "purify_segments", "last_duration"], 0)
    if signal == "beam":
        expected |= {"gcc_split": False, "noise_threshold": 0.1, "noise_percent": 0}
    assert read_conf(CONF / f"icsi/{conf}.conf").items() >= expected.items()


@pytest.fixture
def prepare_papers():
    """Run the script as local/README.md describes: in the recipe's directory, after sourcing path.sh."""

    def run(*arguments, status=0):
        command = ["bash", "-c", '. ./path.sh && scripts/prepare_papers.py "$@"', "-", *arguments]
        process = subprocess.run(command, cwd=CONF.parent, capture_output=True, text=True)
        assert process.returncode == status and "Traceback" not in process.stderr, process.stderr
        return process

    return run


@pytest.fixture
def make_lecture(tmp_path):
    def make(name):
        (tmp_path / "rttm").write_text(f"SPEAKER {name} 1 0 5 <NA> <NA> a <NA> <NA>\n")
        reference = read_rttm(tmp_path / "rttm")[name]
        return Meeting(name, {name: f"/{name}.wav"}, reference=reference, num_speakers=3, subdomain="lecture")

    return make


def test_only_lectures_without_questions_get_a_speaker_count(prepare_papers, make_lecture, tmp_path):
    meetings = [
        *map(make_lecture, ["a-E1", "a-E2", "a-E3", "a-E1b"]),
        replace(make_lecture("b-E1"), subdomain="conference"),
    ]
    meetings.append(replace(make_lecture("c"), subdomain="interview"))
    corpus.write_parts(tmp_path / "in", {corpus.Part("rt05", "SDM", "real"): meetings})
    assert "c is left out" in prepare_papers(tmp_path / "in", tmp_path / "out").stderr
    counts = {path.parent.name: path.read_text() for path in tmp_path.glob("out/*/reco2num_spk")}
    assert counts == {"selective_SDM": "a-E1 1\na-E3 1\n"}
    assert len(DataDir(tmp_path / "out/selective_SDM").meetings) == 4


@pytest.mark.parametrize(("name", "audio", "message"), [("a", "real", "twice"), ("b", "simulated", "real and simul")])
def test_incompatible_sets_are_not_pooled(prepare_papers, make_lecture, tmp_path, name, audio, message):
    parts = {
        corpus.Part("one", "SDM", "real"): [make_lecture("a")],
        corpus.Part("two", "SDM", audio): [make_lecture(name)],
    }
    corpus.write_parts(tmp_path / "in", parts)
    assert message in prepare_papers(tmp_path / "in", tmp_path / "out", status=1).stderr
    prepare_papers(tmp_path / "in", tmp_path / "out", "--sets", "two")
