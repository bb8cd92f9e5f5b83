"""Exports are accepted wherever an RTTM is, including after other programs have saved them."""

import pytest
from signals import synthesize_meeting, write_audio_file

import diarkit
from diarkit import InputError, Turn
from diarkit.formats.exports import EXPORTS
from diarkit.formats.exports.reader import read_turns
from diarkit.timeline import RatedTurn

TURNS = [Turn(1, 2.5, '=Zoë "Z" <李>'), Turn(2, 4, "spk02"), Turn(5.25, 6, '=Zoë "Z" <李>')]


def read_sorted_turns(path):
    (annotation,) = read_turns(path).values()
    return sorted(annotation.turns)


def write_export(directory, format_name, turns=TURNS):
    path = directory / f"corrected{EXPORTS[format_name].suffix}"
    path.write_text(diarkit.convert({"m": turns}, format_name))
    return path


@pytest.mark.parametrize("format_name", ["csv", "json", "audacity", "textgrid", "eaf"])
def test_export_round_trips_under_any_filename(tmp_path, format_name):
    path = write_export(tmp_path, format_name)
    assert read_sorted_turns(path) == TURNS
    assert diarkit.score({"m": TURNS}, path).overall.der == diarkit.score(path, {"m": TURNS}).overall.der == 0
    diarkit.write_report(
        write_audio_file(tmp_path / "m.wav", synthesize_meeting()[0]), path, tmp_path / "m.html", audio="none"
    )
    EXPORTS[format_name].check_replaceable(path)


@pytest.mark.parametrize("format_name", ["csv", "json"])
def test_confidences_round_trip(tmp_path, format_name):
    rated = [RatedTurn.from_turn(TURNS[0], 0.25), TURNS[1]]
    assert [turn.confidence for turn in read_sorted_turns(write_export(tmp_path, format_name, rated))] == [0.25, None]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("excel.csv", "\ufeffRecording;Speaker;Start;End;Note\r\nm;Ann Lee;1,5;2;x\r\n;;;;\r\n"),
        ("tabs.tsv", "start\tend\tspeaker\n1.5\t2\tAnn Lee\n"),
        ("audacity.txt", "1,500000\t2,000000\tAnn Lee\r\n\\\t100.0\t900.0\r\n3.0\t3.0\ta point\r\n"),
        ("rttm.txt", "SPEAKER m 1 1.5 0.5 <NA> <NA> Ann <NA> <NA>\n"),
    ],
)
def test_third_party_files_are_read(tmp_path, name, text):
    path = tmp_path / name
    path.write_bytes(text.encode())
    assert read_sorted_turns(path) == [(1.5, 2, "Ann" if name == "rttm.txt" else "Ann Lee")]


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-8"])
def test_praat_textgrid_interval_text_reassigns_speaker(tmp_path, encoding):
    text = write_export(tmp_path, "textgrid").read_text().replace('text = "spk02"', 'text = "some words"')
    text = text.replace('text = "=Zoë ""Z"" <李>"', 'text = "spk02"', 1).replace("\n", " \r\n")
    path = tmp_path / "praat.TextGrid"
    bom = "" if encoding == "utf-8" else "\ufeff"
    path.write_bytes((bom + text).encode(encoding))
    assert read_sorted_turns(path) == [(1, 2.5, "spk02"), *TURNS[1:]]


def test_eaf_round_trips_through_pympi(tmp_path):
    pympi = pytest.importorskip("pympi")
    document = pympi.Eaf(str(write_export(tmp_path, "eaf")))
    assert document.get_annotation_data_for_tier("spk02") == [(2000, 4000, "spk02")]
    document.rename_tier("spk02", "Bob")
    document.add_tier("gloss", parent="Bob")
    document.add_annotation("Bob", 7000, 8000, "his words")
    document.to_file(str(tmp_path / "theirs.eaf"))
    assert read_sorted_turns(tmp_path / "theirs.eaf") == [TURNS[0], (2, 4, "Bob"), TURNS[2], (7, 8, "Bob")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "start,end,speaker\n1,2,Zoë\n".encode("cp1252"), "a.csv:2: not UTF-8"),
        ("a.csv", b"from,to,speaker\n1,2,a\n", "no column is headed 'start'"),
        ("a.csv", b"start,end,speaker\n1,0:02,a\n", "a.csv:2: the end must be a number"),
        ("a.txt", b"2\t1\ta\n", "before it starts"),
        ("a.txt", b"1\t2\t\n", "has no speaker"),
        ("a.json", b'{"segments": []}', "not turns as"),
        ("a.json", '{"Zoë": []}'.encode("cp1252"), "a.json:1: not UTF-8"),
        ("a.TextGrid", 'File type = "ooTextFile"\nZoë'.encode("cp1252"), "neither UTF-8 nor UTF-16|not a whole"),
        ("a.eaf", b"<ANNOTATION_DOCUMENT><TIER", "not the XML that ELAN saves"),
    ],
)
def test_unreadable_file_error_names_cause(tmp_path, name, content, message):
    path = tmp_path / name
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_turns(path)


def test_truncated_textgrid_is_rejected(tmp_path):
    path = write_export(tmp_path, "textgrid")
    path.write_text(path.read_text().partition("    item [2]")[0])
    with pytest.raises(InputError, match="not a whole TextGrid"):
        read_turns(path)
