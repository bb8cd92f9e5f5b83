"""Annotations and transcripts in the forms that users and services save, with their expected results."""

import json

import numpy as np
import pytest

import diarkit
from diarkit import InputError, Turn
from diarkit.audio.pcm import open_pcm
from diarkit.formats.exports import EXPORTS
from diarkit.formats.exports.reader import read_turns

TURNS = [Turn(1, 2, "Ann"), Turn(2, 4, "Bo"), Turn(5, 6, "Ann")]
WORDS = [("Shall", 1.1, 1.4), ("we?", 1.4, 1.9), ("Yes.", 2.5, 3.0)]
EAF = """<ANNOTATION_DOCUMENT><HEADER>{header}</HEADER><TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="2000"/></TIME_ORDER>
<TIER TIER_ID="CHI" PARTICIPANT="Child">{annotation}</TIER><TIER TIER_ID="code">{annotation}</TIER>
</ANNOTATION_DOCUMENT>"""
ANNOTATION = """<ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="a" TIME_SLOT_REF2="b">
<ANNOTATION_VALUE>ball</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"""


@pytest.fixture
def parse_turns(tmp_path):
    def read_text(name, text):
        (tmp_path / name).write_text(text)
        return {key: sorted(annotation.turns) for key, annotation in read_turns(tmp_path / name).items()}

    return read_text


@pytest.fixture
def attribute_transcript(tmp_path):
    def attribute_text(name, text):
        (tmp_path / name).write_text(text)
        cues = diarkit.attribute({"m": TURNS}, tmp_path / name)["m"]
        return [(round(cue.start, 3), round(cue.end, 3), cue.speaker, cue.text.strip()) for cue in cues]

    return attribute_text


@pytest.mark.parametrize(("to", "key"), [("textgrid", "name = "), ("eaf", "TIER_ID="), ("eaf", "PARTICIPANT=")])
@pytest.mark.parametrize("names", [{"Ann": "Bo", "Bo": "Ann"}, {"Ann": "Cy", "Bo": "Ann"}])
def test_renamed_tier_overrides_stale_interval_text(parse_turns, to, key, names):
    text = diarkit.convert({"m": TURNS}, to)
    for old_name, new_name in names.items():
        text = text.replace(f'{key}"{old_name}"', f'{key}"@{new_name}"')
    expected = [turn._replace(speaker=names[turn.speaker]) for turn in TURNS]
    assert parse_turns(f"m{EXPORTS[to].suffix}", text.replace("@", "")) == {"m": expected}


def test_textgrid_with_exponents_negative_times_and_keywords_in_text(parse_turns):
    text = diarkit.convert({"m": TURNS}, "textgrid").replace("xmin = 0.000", "xmin = -1")
    text = text.replace("xmin = 1.000", "xmin = 5e-05").replace('text = "Bo"', 'text = "item [laughs] xmin = 3 ""!"')
    assert parse_turns("m.TextGrid", text) == {"m": [(5e-05, 2, "Ann"), *TURNS[1:]]}


def test_textgrid_in_short_form_with_a_point_tier(parse_turns):
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0 9 <exists> 2 ! 2 tiers\n'
    tiers = '"TextTier" "beeps" 0 9 1 3.5 "x"\n"IntervalTier" "Ann" 0 9 2 0 1 "" 1 9 "hello"\n'
    assert parse_turns("m.TextGrid", header + tiers) == {"m": [(1, 9, "Ann")]}


def test_eaf_time_origin_is_added(parse_turns):
    header = '<MEDIA_DESCRIPTOR MIME_TYPE="audio/x-wav" TIME_ORIGIN="2500"/>'
    assert parse_turns("m.eaf", EAF.format(header=header, annotation=ANNOTATION)) == {"m": [(3.5, 4.5, "Child")]}


def test_eaf_tier_without_participant_is_skipped_unless_selected(parse_turns, tmp_path, caplog, cli):
    assert parse_turns("m.eaf", EAF.format(header="", annotation=ANNOTATION)) == {"m": [(1, 2, "Child")]}
    assert "skipped: 'code'" in caplog.text
    assert cli("convert", tmp_path / "m.eaf", "--tier", "code", "--to", "audacity").stdout == "1.000\t2.000\tcode\n"
    with pytest.raises(InputError, match="no tier 'cod'; it has 'CHI', 'code'"):
        diarkit.convert(tmp_path / "m.eaf", "rttm", tiers=["cod"])


def test_tier_added_to_an_exported_eaf_needs_no_participant(parse_turns):
    assert parse_turns("m.eaf", diarkit.convert({"m": TURNS}, "eaf").replace('PARTICIPANT="Bo"', "")) == {"m": TURNS}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end,speaker\n1,2,Lee, Ann\n", ":2: 4 cells under 3 headings"),
        ("start,end,speaker\n1,5,2,5,Ann\n", ":2: 5 cells under 3 headings"),
        ('start,end,speaker\n1,2,Bo\n2,3,"Ann\n3,4,Bo\n', ":3: a quote in this row is not closed"),
        ('start,end,speaker\n2,3,"Ann\n3,4,Bo"\n', ":2: a quote in this row is not closed"),
        ("start,end,speaker,start\n1,2,Ann,0\n", ":1: two columns are headed 'start'"),
        ("start,end,speaker\n1,2,Ann\nstart,end,speaker\n", ":3: the start must be a number"),
        ('start,end,speaker\n1,2,Bo\n"1,002","1,004",Ann\n', ":3: the time '1,002' may have a thousands separator"),
        ("start;end;speaker\n1,5;2;Bo\n1.002;1.004;Ann\n", ":3: the time '1.002' may have a thousands separator"),
        ("file,start,end,speaker\na/m.wav,1,2,Bo\nb/m.wav,1,2,Bo\n", ":3: .* give one recording id"),
    ],
)
def test_ambiguous_csv_error_names_line(parse_turns, text, message):
    with pytest.raises(InputError, match=message):
        parse_turns("m.csv", text)


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nstart;end;speaker\n1,500;2,000;Ann\n",
        "Turns of Monday, corrected\n\nStart,End,Speaker\n1.500,2.000,Ann\n",
        "#,start,end,speaker\n1,1.5,2,Ann\n",
        'start,end,speaker,note\n"1,5","2,000",Ann,"two\nlines",,\n',
    ],
)
def test_csv_layouts_of_spreadsheets_are_read(parse_turns, text):
    assert parse_turns("m.csv", text) == {"m": [(1.5, 2, "Ann")]}


def test_csv_file_column_separates_meetings(parse_turns):
    text = "file,start,end,speaker\naudio/a.wav,1,2,Ann\nb.1,1,2,Bo\n"
    assert parse_turns("m.csv", text) == {"a": [(1, 2, "Ann")], "b.1": [(1, 2, "Bo")]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.json", "[" * 100_000, "nested too deeply"),
        ("m.json", '{"recordings": {"m": [{"start": 1%s, "end": 2, "speaker": "a"}]}}' % ("0" * 5000), "too long"),
        ("m.json", '{"recordings": {"m": [{"start": 1%s, "end": 2, "speaker": "a"}]}}' % ("0" * 999), "the start"),
        ("m.json", '{"recordings": {"m": [{"start": 1, "end": 2, "speaker": "\\ud800"}]}}', "unprintable"),
        ("m.json", '{"recordings": {"\\ud800": []}}', "unprintable"),
        ("m.csv", "start,end,speaker\n1,2,\x1b[2J\n", "unprintable"),
        ("m.rttm", "SPEAKER m 1 1 1 <NA> <NA> \x1b[2J <NA> <NA>\n", "unprintable"),
    ],
    ids=range(7),
)
def test_malformed_turns_get_a_short_printable_error(parse_turns, name, text, message):
    with pytest.raises(InputError, match=message) as error:
        parse_turns(name, text)
    assert len(str(error.value)) < 400 and str(error.value).isprintable()


def test_assemblyai_times_are_milliseconds(attribute_transcript):
    words = [{"text": text, "start": round(1000 * start), "end": round(1000 * end)} for text, start, end in WORDS]
    response = {"status": "completed", "audio_duration": 6, "text": "Shall we? Yes.", "words": words}
    assert attribute_transcript("m.json", json.dumps(response)) == [
        (1.1, 1.9, "Ann", "Shall we?"),
        (2.5, 3, "Bo", "Yes."),
    ]


def test_deepgram_channels_are_merged_by_time(attribute_transcript):
    words = [{"word": "x", "punctuated_word": text, "start": start, "end": end} for text, start, end in WORDS]
    response = {"results": {"channels": [{"alternatives": [{"words": part}]} for part in (words[2:], words[:2])]}}
    assert attribute_transcript("m.json", json.dumps(response)) == [
        (1.1, 1.9, "Ann", "Shall we?"),
        (2.5, 3, "Bo", "Yes."),
    ]


def test_teams_milliseconds_are_not_padded(attribute_transcript):
    text = "WEBVTT\n\n0:0:2.90 --> 0:0:2.590\n<v Room>Yes.</v>\n\n0:10:12.5 --> 0:10:13.0\nLater.\n"
    assert attribute_transcript("m.vtt", text) == [(2.09, 2.59, "Bo", "Yes."), (612.005, 613, "Ann", "Later.")]


def test_whisper_word_that_ends_before_it_starts_is_clamped(attribute_transcript):
    words = [{"word": " Shall", "start": 1.1, "end": 1.0}, {"word": " we?", "start": 1.4, "end": 1.9}]
    result = {"segments": [{"start": 1.1, "end": 1.9, "text": " Shall we?", "words": words}]}
    assert attribute_transcript("m.json", json.dumps(result)) == [(1.1, 1.9, "Ann", "Shall we?")]


def test_last_chunk_without_an_end_runs_to_the_last_turn(attribute_transcript):
    result = {"chunks": [{"timestamp": [1.9, None], "text": " Yes, go ahead."}]}
    assert attribute_transcript("m.json", json.dumps(result)) == [(1.9, 6, "Bo", "Yes, go ahead.")]


def test_whisperx_speaker_prefix_is_dropped(attribute_transcript):
    assert attribute_transcript("m.srt", "1\n00:00:02,500 --> 00:00:03,000\n[SPEAKER_00]: Yes.\n") == [
        (2.5, 3, "Bo", "Yes.")
    ]


@pytest.mark.parametrize("mask", [0xFFFFFF, 0xFFFFFFFF])
def test_wav_stream_with_24_bits_in_4_bytes(mask):
    values = np.array([-(2**23), -1000, 0, 2**22])
    fields = np.array([1, 2], "<u2").tobytes() + np.array([16000, 128000], "<u4").tobytes() + bytes([8, 0, 24, 0])
    header = b"RIFF\0\0\0\x80WAVEfmt \x10\0\0\0" + fields + b"data\0\0\0\x80"
    _, blocks = open_pcm(iter([header + (values & mask).astype("<u4").tobytes()]))
    np.testing.assert_array_equal(np.hstack(list(blocks)), values.reshape(2, 2).T / 2**23)
