import math
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from signals import write_tables

from diarkit import DataDir, InputError
from diarkit.datadir.tables import build_speaker_tables, has_kaldi_sort_order, make_utterance
from diarkit.formats.table import read_table
from diarkit.formats.text import join_lines, read_lines

TABLES = {
    "wav": ["a1 /x/a 1.wav", "a2 sox 'a  2.wav' -t wav - |", "b /x/b.ark:12"],
    "reco2meeting": ["a1 a", "a2 a", "b b"],
    "segments": ["u1 a1 1 5", "u2 a2 2 3 0", "u3 a2 4.5 6", "u4 b 2 -1"],
    "uem": ["a 1 0 10"],
    "reco2num_spk": ["b 3"],
    "meeting2subdomain": ["a lecture", "b coffee"],
    "rttm": ["SPEAKER a 1 1 2 <NA> <NA> ann <NA> <NA>"],
}


def test_datadir_builds_meetings_from_tables(tmp_path):
    a, b = DataDir(write_tables(tmp_path, **TABLES)).meetings.values()
    assert a.mics == {"a1": "/x/a 1.wav", "a2": "sox 'a  2.wav' -t wav - |"}
    assert (a.regions, b.regions) == ([(1, 6)], [(2, math.inf)])
    assert (a.uem, b.uem, a.num_speakers, b.num_speakers) == ([(0, 10)], None, None, 3)
    assert (a.reference.turns, b.reference.turns, b.subdomain) == ([(1, 3, "ann")], [], "coffee")


def test_datadir_accepts_bom_crlf_tabs_and_unsorted_tables(tmp_path):
    clean_directory = write_tables(tmp_path / "clean", **TABLES)
    messy_directory = write_tables(tmp_path / "messy", **TABLES)
    for path in messy_directory.iterdir():
        lines = [line.replace(" ", "\t", 1) + " " for line in reversed(path.read_text().splitlines())]
        path.write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    first, second = (
        [replace(meeting, reference=meeting.reference.turns) for meeting in DataDir(directory).meetings.values()]
        for directory in (clean_directory, messy_directory)
    )
    assert first == second


@pytest.mark.parametrize(
    ("table", "lines", "message"),
    [
        ("wav", ["b x.wav", "a1 y.wav", "b z.wav"], r"wav.scp:3: the id 'b' is already on line 1"),
        ("wav", ["a1"], r"wav.scp:1: nothing follows"),
        ("segments", [], r"segments:1: the table is empty"),
        ("segments", ["u a1 5 4"], r"segments:1: .*before its start"),
        ("segments", ["u a1 1,5 4"], r"segments:1: the start must be a number"),
        ("segments", ["u a1 1 -10"], r"segments:1: the end must be a number"),
        ("segments", ["u a1 1"], r"segments:1: expected 4 fields"),
        ("segments", ["u a1 1 2", "v c 1 2"], r"segments:2: 'c' is not a recording"),
        ("reco2meeting", ["a1 a", "a2 a"], r"wav.scp:3: 'b' is not in reco2meeting"),
        ("reco2meeting", ["a1 my meeting"], r"reco2meeting:1: expected 2 fields"),
        ("reco2num_spk", ["a1 2"], r"reco2num_spk:1: 'a1' is not a meeting"),
        ("reco2num_spk", [], r"reco2num_spk:1: the table is empty"),
        ("reco2num_spk", ["a 0"], r"reco2num_spk:1: .*whole number"),
        ("uem", ["c 1 0 1"], r"uem:1: 'c' is not a meeting"),
        ("rttm", ["SPEAKER c 1 1 2 <NA> <NA> ann <NA> <NA>"], r"rttm:1: 'c' is not a meeting"),
    ],
)
def test_invalid_table_error_names_file_and_line(tmp_path, table, lines, message):
    with pytest.raises(InputError, match=message):
        DataDir(write_tables(tmp_path, **TABLES | {table: lines}))


def test_empty_or_missing_wav_scp_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no wav\.scp"):
        DataDir(tmp_path)
    with pytest.raises(InputError, match=r"wav.scp:1: the table is empty"):
        DataDir(write_tables(tmp_path, wav=[]))


@pytest.mark.parametrize("ids", [["m1", "m10"], ["call", "call-01"], ["a", "a+b"], ["a", "a-"]])
def test_utt2spk_sorts_both_ways_for_any_ids(ids):
    utt2spk = {make_utterance(key, key, (start, start + 1)).id: key for key in ids for start in (5, 20000)}
    assert has_kaldi_sort_order(dict(line.split() for line in build_speaker_tables(utt2spk)["utt2spk"]))


@given(st.lists(st.text("ab \t\r\xa0é", max_size=6), max_size=4))
@example(["a b c", "d"])
@example(["a b", " c"])
def test_read_table_matches_reference_parser(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "table"
    path.write_bytes(join_lines(lines).encode())
    rows = [(*line.text.split(maxsplit=1), "", line.number) for line in read_lines(path)]
    expected = {row[0]: (row[-1], row[1]) for row in rows}
    if len(expected) < len(rows):
        with pytest.raises(InputError, match="is already on line"):
            read_table(path, free_text=True)
    else:
        table = read_table(path, free_text=True)
        assert [(key, line[1:]) for key, line in table.items()] == sorted(expected.items())
