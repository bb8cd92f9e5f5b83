"""Text files in the forms that other programs and users produce."""

import json

import pytest

from diarkit import DataDir, InputError, attribute, convert, to_rttm
from diarkit.formats.rttm import read_rttm
from diarkit.formats.uem import read_uem

TURNS = [(0, 2, "a"), (2, 9, "b")]
BOM = "\ufeff"


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / name).write_bytes(text.encode(errors="surrogateescape"))
        return tmp_path / name

    return write_content


def attribute_cues(transcript):
    (cues,) = attribute(TURNS, transcript).values()
    return [(cue.speaker, cue.text.strip()) for cue in cues]


@pytest.mark.parametrize(
    ("words", "full_text", "expected"),
    [
        (["ONE", "TWO"], None, "ONE TWO"),
        (["GET", "'EM"], None, "GET 'EM"),
        (["ONE", "TWO"], "ONE TWO", "ONE TWO"),
        (["ONE", "TWO"], "something else", "ONE TWO"),
        (list("GO ON"), "GO ON", "GO ON"),
        (list("GO"), "GO", "GO"),
        ([" up", " 3", ".5%", " no", "where"], None, "up 3.5% nowhere"),
        (["你好", "3", ".5", "世界"], None, "你好3.5世界"),
        (["안녕", "세상"], None, "안녕 세상"),
    ],
)
def test_transformers_word_chunks_are_joined_with_correct_spacing(write_file, words, full_text, expected):
    chunks = [{"text": word, "timestamp": [2 + index / 2, 2.5 + index / 2]} for index, word in enumerate(words)]
    assert attribute_cues(write_file("m.json", {"chunks": chunks} | ({"text": full_text} if full_text else {}))) == [
        ("b", expected)
    ]


def test_ctc_words_are_attributed_individually(write_file):
    chunks = [{"text": "ONE", "timestamp": [1, 2]}, {"text": "TWO", "timestamp": [2, 3]}]
    assert attribute_cues(write_file("m.json", {"chunks": chunks})) == [("a", "ONE"), ("b", "TWO")]


def make_entry(text, start=None, end=None, tokens=None):
    """Return a segment or token of whisper.cpp's JSON. `text` may be arbitrary bytes."""
    entry = {"text": text.decode(errors="surrogateescape") if isinstance(text, bytes) else text, "p": 0.5}
    entry |= {} if start is None else {"offsets": {"from": round(1000 * start), "to": round(1000 * end)}}
    return entry | ({"tokens": tokens} if tokens else {})


def make_four_token_segment(*times):
    """Return one segment from 1 s to 4 s, whose four tokens have these (start, end) `times`."""
    tokens = [make_entry(text, *span) for text, span in zip([" one", " t", "wo", " three"], times, strict=True)]
    return [make_entry(" one two three", 1, 4, [make_entry("[_BEG_]", 1, 1), *tokens, make_entry("[_TT_200]", 4, 4)])]


HAO_BYTES = "好".encode()
SPLIT_CUES = [("a", "one"), ("b", "two three")]
UNSPLIT_CUES = [("b", "one two three")]


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        (make_four_token_segment((1, 1.9), (1.9, 2), (2, 3), (3, 4)), SPLIT_CUES),
        (make_four_token_segment((0, 1.9), (2.5, 2.1), (), (3, 70)), SPLIT_CUES),
        (make_four_token_segment((1, 1.9), (2, 2.5), (2.5, 3), (0, 0.5)), SPLIT_CUES),
        (make_four_token_segment((0, 0.5), (1.1, 1.5), (1.5, 1.8), (1.8, 1.9)), UNSPLIT_CUES),  # the clock of --vad
        (make_four_token_segment((), (), (), ()), UNSPLIT_CUES),
        (
            [
                make_entry(
                    "你好吗",
                    1,
                    4,
                    [
                        make_entry("你", 1, 1.5),
                        make_entry(HAO_BYTES[:2], 1.5, 1.7),
                        make_entry(HAO_BYTES[2:], 1.7, 2),
                        make_entry("吗", 2, 4),
                    ],
                )
            ],
            [("a", "你好"), ("b", "吗")],
        ),
        (
            [
                make_entry("", 0, 1),
                make_entry(HAO_BYTES[:1], 1, 1.5),
                make_entry(HAO_BYTES[1:], 1.5, 2),
                make_entry("吗", 2, 3),
            ],  # --max-len 1
            [("a", "好"), ("b", "吗")],
        ),
        ([make_entry(" go on", 0, 1), make_entry(" and stop", 3, 2.5)], [("a", "go on"), ("b", "and stop")]),
        ([make_entry(" one", 2, 3), make_entry(" two", -0.01, 4)], [("b", "one two")]),
    ],
)
def test_whisper_cpp_tokens_are_attributed(write_file, caplog, segments, expected):
    assert attribute_cues(write_file("m.json", {"transcription": segments})) == expected and not caplog.text


def test_invalid_utf8_is_reported(write_file, caplog):
    assert attribute_cues(write_file("m.json", {"transcription": [make_entry(b" so " + HAO_BYTES[:2], 0, 1)]})) == [
        ("a", "so \ufffd")
    ]
    assert "transcription[0]: invalid UTF-8 bytes" in caplog.text
    with pytest.raises(InputError, match="not UTF-8"):
        attribute_cues(write_file("m.json", {"segments": [make_entry(b"caf\xe9") | {"start": 0, "end": 1}]}))


def test_ctm_channels_are_merged_by_time(write_file, caplog):
    ctm = write_file("ctm", "m A 0 1 hello\nm A 6 1 good\nm B 3 1 hi\n")
    assert [text for _, text in attribute_cues(ctm)] == ["hello", "hi", "good"] and not caplog.text


def make_rttm(*endings):
    return "".join(f"SPEAKER m 1 {index} 1 <NA> <NA> {ending}\n" for index, ending in enumerate(endings))


@pytest.mark.parametrize("names", [["Ann", "Speaker 1"], ["Sprecher 0", "Sprecher 1"], ["Ann", "Li Na"]])
def test_rttm_two_word_name_is_not_parsed_as_confidence(write_file, names):
    with pytest.raises(InputError, match=r"rttm:2: .*names cannot hold spaces"):
        read_rttm(write_file("rttm", make_rttm(*(f"{name} <NA>" for name in names))))


@pytest.mark.parametrize("confidences", [["1", "1", "1"], ["1", "0.5", "0"], ["NaN", "NA", "None"]])
def test_rttm_numeric_confidences_are_accepted(write_file, confidences):
    annotations = read_rttm(write_file("rttm", make_rttm(*(f"ann {confidence} <NA>" for confidence in confidences))))
    assert [turn.speaker for turn in annotations["m"].turns] == ["ann"] * 3


def test_rttm_name_with_spaces_is_written_as_one_field(write_file):
    turns = [(0, 1, "Ann Lee"), (1, 2, " Bo\tB\n"), (2, 3, "")]
    for text in to_rttm(turns, "my_talk"), convert({"my talk": turns}, "rttm"):
        assert [turn.speaker for turn in read_rttm(write_file("rttm", text))["my_talk"].turns] == [
            "Ann_Lee",
            "Bo_B",
            "_",
        ]
    assert convert(turns[:2], "audacity") == "0.000\t1.000\tAnn Lee\n1.000\t2.000\tBo B\n"


def make_cue(second, text):
    return f"1\n00:00:0{second},000 --> 00:00:0{second},500\n{text}"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n", ""])
def test_concatenated_files_with_bom_are_read(write_file, end):
    def write_concatenated(name, *parts):
        return write_file(name, "".join(BOM + part + end for part in parts))

    assert list(read_rttm(write_concatenated("rttm", *(to_rttm(TURNS, key).rstrip() for key in "mn")))) == ["m", "n"]
    assert list(read_uem(write_concatenated("uem", "m 1 0 5", "n 1 0 5"))) == ["m", "n"]
    assert attribute_cues(write_concatenated("m.srt", make_cue(1, "one"), make_cue(3, "two"))) == [
        ("a", "one"),
        ("b", "two"),
    ]


def test_concatenated_tables_with_bom_are_read(write_file, tmp_path):
    write_file("wav.scp", f"{BOM}a a.wav\n{BOM}b b.wav\n")
    assert list(DataDir(tmp_path).meetings) == ["a", "b"]
    assert attribute_cues(write_file("ctm", f"{BOM}m 1 0 1 one\n{BOM}m 1 3 1 two\n")) == [("a", "one"), ("b", "two")]


@pytest.mark.parametrize("empty_text", ["", "\n", "\n\n", " \n\n"])
def test_empty_subtitle_is_skipped(write_file, empty_text):
    text = (
        make_cue(0, empty_text)
        + make_cue(1, "one\n\n")
        + make_cue(2, empty_text)
        + make_cue(3, "two\n\n")
        + make_cue(4, empty_text)
    )
    assert attribute_cues(write_file("m.srt", text)) == [("a", "one"), ("b", "two")]
