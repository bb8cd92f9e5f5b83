import json
import os
import subprocess
import sys

import pytest
import typer
from outcomes import write_diarization_result
from typer.testing import CliRunner

from diarkit.cli.score import score
from diarkit.errors import InputError
from diarkit.formats.rttm import format_rttm_lines
from diarkit.formats.text import write_lines

LONG_MARKUP_ID = "[red]:smile:" + "x" * 200


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "rttm", format_rttm_lines("007", [(0, 12, "a"), (10, 18, "b")]))
    write_lines(
        tmp_path / "hyp",
        format_rttm_lines("007", [(1, 14, "x"), (14, 19, "y")]) + format_rttm_lines(LONG_MARKUP_ID, [(0, 1, "x")]),
    )
    write_lines(tmp_path / "wav.scp", ["007 a.wav"])
    write_lines(tmp_path / "meeting2subdomain", ["007 lecture"])


def run_score(*args):
    app = typer.Typer()
    app.command()(score)
    return CliRunner().invoke(app, args, catch_exceptions=False).stdout


def test_table_has_the_protocol_and_untruncated_ids():
    protocol, *rows = run_score("rttm", "hyp").splitlines()
    assert protocol == "# collar 0 s, overlap scored, no UEM; errors in percent"
    assert [row.split() for row in rows] == [
        ["recording", "DER", "miss", "false", "confusion", "SAD", "JER", "ref-spk", "hyp-spk", "seconds"],
        ["007", "30.00", "15.00", "5.00", "10.00", "11.11", "38.49", "2", "2", "20.00"],
        [LONG_MARKUP_ID, "-", "-", "-", "-", "-", "-", "0", "1", "0.00"],
        ["OVERALL", "35.00", "15.00", "10.00", "10.00", "16.67", "38.49", "2", "3", "20.00"],
    ]
    assert len({len(row) for row in rows}) == 1


def test_json_reflects_the_scoring_options(tmp_path):
    write_lines(tmp_path / "regions", ["007 1 0 18", f"{LONG_MARKUP_ID} 1 5 6"])
    scores = json.loads(run_score("rttm", "hyp", "--json", "--collar", "0.5", "--skip-overlap", "--uem", "regions"))
    protocol = {"collar": 0.5, "skip_overlap": True, "uem": "all", "speech": None, "speakers_given": None}
    assert scores["protocol"] == protocol | {"clipped": False, "linked": False}
    error_rates = [scores["overall"][part] for part in ("der", "miss", "false_alarm", "confusion")]
    assert error_rates == pytest.approx([200 / 14, 50 / 14, 0, 150 / 14])
    assert scores["recordings"]["007"]["mapping"] == {"a": "x", "b": "y"}
    assert (scores["recordings"][LONG_MARKUP_ID]["der"], scores["unmatched"]["extra"]) == (None, [LONG_MARKUP_ID])


def test_table_groups_rows_by_subdomain():
    rows = [row.split()[:2] for row in run_score(".", "hyp", "--by", "subdomain").splitlines()[1:]]
    assert rows == [["subdomain", "DER"], ["(none)", "-"], ["lecture", "30.00"], ["OVERALL", "35.00"]]
    with pytest.raises(InputError, match="meeting2subdomain"):
        run_score("rttm", "hyp", "--by", "subdomain")


def test_command_import_loads_neither_numpy_nor_scipy():
    code = "import sys, diarkit.cli.score; print(sorted({'numpy', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_non_ascii_id_prints_in_an_ascii_locale(tmp_path):
    write_lines(tmp_path / "rttm", format_rttm_lines("café", [(0, 1, "a")]))
    code = "import typer; from diarkit.cli.score import score; typer.run(score)"
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    process = subprocess.run([sys.executable, "-c", code, "rttm", "rttm"], capture_output=True, env=environment)
    assert "café" in process.stdout.decode()


def test_table_compares_several_hypotheses(tmp_path):
    for name, turns in ("one", [(1, 14, "x"), (14, 19, "y")]), ("two", [(0, 12, "x"), (12, 18, "y")]):
        (tmp_path / "exp" / name).mkdir(parents=True)
        write_lines(tmp_path / "exp" / name / "out.rttm", format_rttm_lines("007", turns))
    paths = "exp/one/out.rttm", "exp/two/out.rttm"
    assert [row.split()[:5] for row in run_score("rttm", *paths).splitlines()[1:]] == [
        ["DER", "by", "recording", "one", "two"],
        ["007", "30.00", "10.00"],
        ["OVERALL", "30.00", "10.00"],
        [],
        ["hypothesis", "DER", "miss", "false", "confusion"],
        ["one", "30.00", "15.00", "5.00", "10.00"],
        ["two", "10.00", "10.00", "0.00", "0.00"],
    ]
    expected = {path: json.loads(run_score("rttm", path, "--json")) for path in paths}
    assert json.loads(run_score("rttm", *paths, "--json"))["hypotheses"] == expected
    with pytest.raises(InputError, match="given twice"):
        run_score("rttm", "hyp", "hyp")


def test_meeting_failed_in_one_hypothesis_is_excluded_from_all(tmp_path):
    write_lines(tmp_path / "ref", format_rttm_lines("007", [(0, 10, "a")]) + format_rttm_lines("008", [(0, 10, "a")]))
    write_lines(tmp_path / "whole", format_rttm_lines("007", [(0, 9, "a")]))
    write_diarization_result(tmp_path / "part", {"007": [(0, 8, "x")]}, failed={"008": "it broke"})
    rows = run_score("ref", "whole", "part", "--allow-partial").splitlines()
    assert "# partial: without the failed 008" in rows and "# the protocols differ; errors in percent" in rows
    assert ["OVERALL", "10.00", "20.00"] in [row.split() for row in rows]


@pytest.mark.parametrize("command", ["score", "validate"])
def test_table_commands_import_neither_scipy_nor_numba(cli, mono, command):
    arguments = [mono, mono / "rttm"] if command == "score" else [mono]
    process = cli(command, *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported and not imported & {"scipy", "numba"}
