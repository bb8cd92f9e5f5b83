"""Each export is read back by an independent library."""

import csv
import json

import pytest
from outcomes import HTML_INJECTION, write_diarization_result

from diarkit import FailedMeetings, InputError, OutputError, convert, to_rttm
from diarkit.api.convert import ConvertSelection, convert_to_directory, convert_to_file
from diarkit.formats.exports import EXPORTS

TURNS = [(0.0, 1.5, "Zoë"), (1.2, 2.34, HTML_INJECTION), (3.0, 4.001, "Zoë"), (3.5, 3600.25, "007")]


@pytest.fixture
def export(tmp_path):
    hypothesis = tmp_path / "hyp"
    hypothesis.write_text(to_rttm(TURNS[::-1], "@m"))

    def write_export(name, force=False):
        convert_to_file(hypothesis, tmp_path / name, None, ConvertSelection(), force)
        return tmp_path / name

    return write_export


def test_csv_escapes_formulas(export):
    with export("x.csv").open(newline="") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [(row["start"], row["end"], row["speaker"].removeprefix("'")) for row in rows] == TURNS
    assert (rows[1]["recording"], rows[1]["speaker"], rows[1]["duration"]) == ("'@m", f"'{HTML_INJECTION}", 1.14)


def test_json_lists_turns_by_recording(export):
    turns = json.loads(export("x.json").read_text())["recordings"]["@m"]
    assert [tuple(turn.values()) for turn in turns] == [(*turn, None) for turn in TURNS]


def test_audacity_labels_load_in_mir_eval(export):
    intervals, labels = pytest.importorskip("mir_eval.io").load_labeled_intervals(export("x.txt"), delimiter="\t")
    assert [(*times, label) for times, label in zip(intervals.tolist(), labels, strict=True)] == TURNS


def test_textgrid_loads_in_praatio(export, tmp_path):
    def read_textgrid(path, include_gaps=False):
        return pytest.importorskip("praatio.textgrid").openTextgrid(str(path), include_gaps, reportingMode="error")

    grid = read_textgrid(export("x.textgrid"))
    assert grid.tierNames == ("Zoë", HTML_INJECTION, "007") and read_textgrid(tmp_path / "x.textgrid", True).validate()
    assert sorted(tuple(entry) for tier in grid.tiers for entry in tier.entries) == TURNS

    output_directory = write_diarization_result(
        tmp_path / "out", {"a/b": [(1, 3, "x"), (2, 4, "x"), (5, 5, "x")], "quiet": []}, reco2dur=["a/b 9"]
    )
    convert_to_directory(output_directory, tmp_path / "grids", "textgrid", ConvertSelection(), False)
    entries = read_textgrid(tmp_path / "grids/a%2Fb.TextGrid", True).tiers[0].entries
    assert list(map(tuple, entries)) == [(0, 1, ""), (1, 4, "x"), (4, 9, "")]
    assert read_textgrid(tmp_path / "grids/quiet.TextGrid").tierNames == ("speech",)


RTTM_TURNS = [(0.0, 1.5, "spk01"), (1.25, 2.5, "Zoë"), (3.0, 3600.25, "spk01")]


def test_rttm_loads_in_pyannote(tmp_path):
    path = tmp_path / "x.rttm"
    path.write_text(to_rttm(RTTM_TURNS, "m.1"))
    tracks = pytest.importorskip("pyannote.database.util").load_rttm(path)["m.1"].itertracks(yield_label=True)
    assert [(segment.start, segment.end, label) for segment, _, label in tracks] == RTTM_TURNS


def test_rttm_loads_in_lhotse(tmp_path):
    path = tmp_path / "x.rttm"
    path.write_text(to_rttm(RTTM_TURNS, "m.1"))
    segments = pytest.importorskip("lhotse").SupervisionSet.from_rttm(path)
    assert [(segment.recording_id, (segment.start, segment.end, segment.speaker)) for segment in segments] == [
        ("m.1", turn) for turn in RTTM_TURNS
    ]


def test_export_overwrites_only_with_force_and_never_the_input(export, tmp_path):
    assert export("x.csv") == export("x.csv")
    (tmp_path / "x.csv").write_text("mine")
    with pytest.raises(OutputError, match="--force"):
        export("x.csv")
    assert export("x.csv", force=True).read_text() != "mine"
    (tmp_path / "link.rttm").symlink_to("hyp")
    with pytest.raises(OutputError, match="is an input"):
        export("link.rttm", force=True)


@pytest.mark.parametrize(
    ("name", "editor_text"),
    [
        ("csv", "recording,start,end,duration,speaker\nm,0,1,1,Ann\n"),
        ("json", '{"text": "hello", "segments": []}'),
        ("audacity", "0.000000\t1.500000\tAnn\n"),
        ("textgrid", 'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0 \nxmax = 2 \n'),
    ],
)
def test_check_replaceable_rejects_file_saved_by_editor(export, name, editor_text):
    path = export(f"x{EXPORTS[name].suffix}")
    EXPORTS[name].check_replaceable(path)
    path.write_text(editor_text)
    with pytest.raises(OutputError, match="left alone"):
        EXPORTS[name].check_replaceable(path)


def test_convert_with_multiple_and_failed_meetings(tmp_path, cli):
    output_directory = write_diarization_result(tmp_path / "out", {"a": TURNS[:1], "b": []}, failed={"c": "it broke"})
    with pytest.raises(FailedMeetings, match="--allow-partial"):
        convert(output_directory, "json")
    assert list(json.loads(convert(output_directory, "json", allow_partial=True))["recordings"]) == ["a", "b"]
    with pytest.raises(InputError, match="holds one meeting, and there are a, b"):
        convert(output_directory, "audacity", allow_partial=True)
    assert cli("convert", output_directory, "--to", "audacity", "--meeting", "a").stdout == "0.000\t1.500\tZoë\n"
