import html
import json
import re
import subprocess
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from outcomes import HTML_INJECTION, write_diarization_result
from outside import ROOT, needs_executables

from diarkit import FailedMeetings, InputError, OutputError, attribute, to_rttm, to_transcript
from diarkit.api.attribute import attribute_to_file
from diarkit.timeline import Turn, merge_regions
from diarkit.transcripts.attribution import (
    MAX_SHIFT_WORDS,
    MAX_TURN_DISTANCE_SECONDS,
    assign_speakers,
    compute_overlap_scores,
)
from diarkit.transcripts.cues import Cue, Word, make_cue

TURNS = [(0, 2, "a"), (2, 4, "b")]
WORDS = [("Hello", 0.5, 1.0), ("there,", 1.0, 1.9), ("who", 2.1, 2.5), ("speaks?", 2.5, 3.5)]
TEXT = "Hello there, who speaks?"
EXPECTED_CUES = [("a", "Hello there,"), ("b", "who speaks?")]
SEGMENT = {"start": 0.5, "end": 3.5, "text": f" {TEXT}"}
UNSPACED_WORDS = [{"word": word.strip(",?"), "start": start, "end": end} for word, start, end in WORDS]
FILES = {
    "m.ctm": ";; a comment\n" + "".join(f"m 1 {start} {end - start:.2f} {word} 0.9\n" for word, start, end in WORDS),
    "m.vtt": "WEBVTT\n\nNOTE x\n\n1\n00:00.500 --> 00:03.500 line:0\n"
    "<v Old>Hello<00:01.000><c> there,</c> <00:02.100>who speaks?",
    "whisper.json": {
        "segments": [
            SEGMENT | {"words": [{"word": f" {word}", "start": start, "end": end} for word, start, end in WORDS]}
        ]
    },
    "whisperx.json": {"segments": [SEGMENT | {"words": [UNSPACED_WORDS[0], {"word": "there,"}, *UNSPACED_WORDS[2:]]}]},
    "api.json": {"text": TEXT, "segments": [SEGMENT], "words": UNSPACED_WORDS},
    "api words.json": {"text": TEXT, "words": UNSPACED_WORDS},
    "list.json": [SEGMENT | {"words": UNSPACED_WORDS}],
    "transformers.json": {
        "chunks": [{"text": f" {word}", "timestamp": [start, end if end < 3 else None]} for word, start, end in WORDS]
    },
    "cpp.json": {
        "transcription": [
            {"text": f" {word}", "offsets": {"from": start * 1000, "to": end * 1000}} for word, start, end in WORDS
        ]
    },
}
CUE = "1\n00:00:00,500 --> 00:00:01,000\nHello\n\n"


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1), newline="")
        return tmp_path / name

    return write


def get_attributed_texts(transcript, turns=TURNS, **options):
    (cues,) = attribute(turns, transcript, **options).values()
    return [(cue.speaker, cue.text.strip()) for cue in cues]


@pytest.mark.parametrize("name", FILES)
def test_cue_is_split_at_a_speaker_change(write_file, name):
    path = write_file(name, FILES[name])
    assert get_attributed_texts(path) == EXPECTED_CUES
    prefix = "" if name == "m.vtt" else "\ufeff\n"
    assert get_attributed_texts(write_file("windows", prefix + path.read_text().replace("\n", "\r\n"))) == EXPECTED_CUES


def test_cue_without_word_times_goes_to_the_speaker_with_most_overlap(write_file):
    path = write_file(
        "m.srt", "1\n00:00:01,500 --> 00:00:03,000\n<i>One</i> & a < b\n42\n\n2\n00:00:09,000 --> 00:00:09,500\nfar"
    )
    assert get_attributed_texts(path) == [("b", "One & a < b\n42"), ("b", "far")]
    unescaped = "WEBVTT\n\n00:00.000 --> 00:01.000\na < b <unk> AT&T &lt;3"  # as Whisper writes it
    assert get_attributed_texts(write_file("m.vtt", unescaped)) == [("a", "a < b <unk> AT&T <3")]


def test_whitespace_only_line_is_not_cue_text(write_file):
    text = "WEBVTT\n\n1\n00:00.000 --> 00:01.000\none\n \n2\n00:03.000 --> 00:04.000\n \ntwo\n\n  \n"
    assert get_attributed_texts(write_file("m.vtt", text)) == [("a", "one"), ("b", "two")]


def test_attribute_accepts_real_whisper_output():
    """whisper-tiny on 30 s of the AMI corpus (ES2002a; CC BY 4.0), with AMI's own turns."""
    samples = ROOT / "tests/samples"
    transcript = attribute(samples / "ES2002a.rttm", samples / "ES2002a.json")
    paragraphs = to_transcript(transcript).split("\n\n")
    assert [paragraph.split()[1] for paragraph in paragraphs] == ["FEE005:", "MEE006:", "FEE005:"]
    assert (
        "".join(cue.text for cue in transcript["ES2002a"]) == json.loads((samples / "ES2002a.json").read_text())["text"]
    )


def test_current_speaker_wins_ties_in_overlap():
    words = [Word(second + 0.1, second + 0.9, " x") for second in range(6)]
    turns = [Turn(0, 4, "b"), Turn(0, 1, "a"), Turn(2, 3, "a"), Turn(3, 4, "c"), Turn(4, 5, "c")]
    assert [(cue.speaker, len(cue.words)) for cue in assign_speakers([make_cue(words)], turns)] == [("b", 4), ("c", 2)]


SPANS = st.tuples(st.integers(0, 60), st.integers(0, 20)).map(lambda pair: (pair[0] / 4, sum(pair) / 4))


@pytest.mark.parametrize("max_shift", [0, MAX_SHIFT_WORDS])
@settings(max_examples=60, deadline=None)
@given(st.lists(SPANS, min_size=1, max_size=8), st.lists(st.tuples(SPANS, st.sampled_from("abc")), max_size=8))
def test_assignment_matches_a_literal_implementation(max_shift, spans, turn_rows):
    """If a speaker change may shift to a pause, a word may also go to a speaker with a nearby turn."""
    words = [Word(*span, f" w{index}") for index, span in enumerate(spans)]
    turns = [Turn(*span, name) for span, name in turn_rows]
    names = sorted({turn.speaker for turn in turns if turn.end > turn.start})
    regions = {name: merge_regions(turn[:2] for turn in turns if turn.speaker == name) for name in names}
    with mock.patch("diarkit.transcripts.attribution.MAX_SHIFT_WORDS", max_shift):
        cues = assign_speakers([make_cue(words)], turns)
    assert [word for cue in cues for word in cue.words] == words
    for speaker, word in ((cue.speaker, word) for cue in cues for word in cue.words if regions):
        expected = {}
        for name in names:
            overlaps = [min(word.end, end) - max(word.start, start) for start, end in regions[name]]
            expected[name] = sum(max(overlap, 0) for overlap in overlaps) or max(overlaps)
        assert compute_overlap_scores([word], regions.values())[0].tolist() == list(expected.values())
        is_shifted = max_shift and expected[speaker] >= -MAX_TURN_DISTANCE_SECONDS
        assert expected[speaker] == max(expected.values()) or is_shifted


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        (" up 3.5% now", [" up", " 3", ".5%", " now"], [("a", "up"), ("b", "3.5% now")]),
        ('he said, "go on"', ["he", "said", "go", "on"], [("a", "he said,"), ("b", '"go on"')]),
        ("你好。再见了", ["你好", "。", "再见", "了"], [("a", "你好。"), ("b", "再见了")]),
        (" the cat sat down now", [" the", " a", " sat", " down"], [("b", "the cat sat down now")]),
    ],
)
def test_words_are_not_split_and_edited_text_takes_precedence(write_file, text, tokens, expected):
    times = [(0.1, 1.7), (1.8, 2), (2, 3), (3, 4)]
    words = [{"word": token, "start": start, "end": end} for token, (start, end) in zip(tokens, times, strict=True)]
    assert (
        get_attributed_texts(
            write_file("m.json", {"segments": [{"start": 0.1, "end": 4, "text": text, "words": words}]})
        )
        == expected
    )


MARKUP_TEXT = "=1 <script>alert('x')</script> <i> {\\an8} &amp; \"a\" --> b\n\n2\n00:00:07,000 --> 00:00:08,000\nend"
TRANSCRIPT = {"m": [Cue(1, 1, MARKUP_TEXT, (), HTML_INJECTION), Cue(2, 3, "next", (), "b")]}


def test_markup_is_escaped_in_every_format(write_file):
    subtitles = list(pytest.importorskip("srt").parse(to_transcript(TRANSCRIPT, "srt")))
    assert [subtitle.content.replace("\u2060", "").split() for subtitle in subtitles] == [
        f"{HTML_INJECTION}: {MARKUP_TEXT}".split(),
        ["b:", "next"],
    ]
    assert subtitles[0].end > subtitles[0].start
    vtt = to_transcript(TRANSCRIPT, "vtt")
    assert vtt.count("-->") == 2 and [html.unescape(tag) for tag in re.findall("<(.*?)>", vtt)] == [
        f"v {HTML_INJECTION}",
        "v b",
    ]
    assert get_attributed_texts(write_file("m.vtt", vtt))[0][1].split() == MARKUP_TEXT.split()
    assert (
        get_attributed_texts(write_file("m.srt", to_transcript(TRANSCRIPT, "srt")))[0][1].split()[1:]
        == MARKUP_TEXT.split()
    )
    assert json.loads(to_transcript(TRANSCRIPT, "json"))["recordings"]["m"]["segments"][0]["text"] == MARKUP_TEXT
    assert to_transcript(TRANSCRIPT).split()[2:-3] == MARKUP_TEXT.split()


@needs_executables("ffmpeg")
@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_ffmpeg_reads_escaped_subtitles_without_loss(write_file, kind):
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-i",
        write_file(f"m.{kind}", to_transcript(TRANSCRIPT, kind)),
        "-f",
        "ass",
        "-",
    ]
    rendered = subprocess.run(command, capture_output=True, text=True, check=True).stdout.replace("\u2060", "")
    assert rendered.count("Dialogue:") == 2 and all(
        word in rendered for word in ("<script>", "</script> <i>", "07,000 --> 00")
    )


def test_ctm_ids_may_be_meetings_or_utterances(write_file, tmp_path, caplog):
    segments = ["m--a m 0 2", "m--a2 m 4 6", "m--b m 2 4", "n--a n 0 1"]
    out = write_diarization_result(
        tmp_path / "out", {"m": [*TURNS, (4, 6, "a")], "n": [(0, 1, "c")]}, {"f": "it broke"}, segments=segments
    )
    ctm = write_file("ctm", "m--a 1 0.5 1 one\nm--a2 1 0.5 1 three\nm--b 1 0.5 1 two\nn 1 0 1 four\nother 1 0 1 five\n")
    assert to_transcript(attribute(out, ctm)).splitlines()[::2] == [
        "# m", "[00:00:00] a: one", "[00:00:02] b: two", "[00:00:04] a: three",
        "# n", "[00:00:00] c: four", "# other", "[00:00:00] unknown: five",
    ]  # fmt: skip
    assert "other: the hypothesis has no turns" in caplog.text and get_attributed_texts(ctm, out, meeting="n") == [
        ("c", "four")
    ]
    with pytest.raises(InputError, match="pick one with --meeting"):
        to_transcript(attribute(out, ctm), "srt")
    with pytest.raises(InputError, match="ctm:1: no id in this CTM"):
        attribute(out, write_file("ctm", "x 1 0 1 word"))
    assert get_attributed_texts(write_file("n.wav.srt", CUE), out) == [("c", "Hello")]
    with pytest.raises(InputError, match="say with --meeting"):
        attribute(out, write_file("x.srt", CUE))
    with pytest.raises(FailedMeetings, match="it broke"):
        attribute(out, write_file("f.srt", CUE))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ctm", "m 1 0 1 ok\nm 1 0,5 1 word", "ctm:2: the start must be a number"),
        ("ctm", "m 1 0 1 New York", "ctm:1: the sixth field is a confidence"),
        ("m.txt", "just some words", "m.txt:1: a CTM line has 5 or 6 fields"),
        ("m.srt", CUE + "2\n00:00:02 --> 00:00:03\nlost", "m.srt:5: not a cue"),
        ("m.srt", CUE + "2\n00:00:02,000 -> 00:00:03,000\nlost", "m.srt:6: not a cue"),
        ("m.srt", CUE + "2\n00:00:03,000 --> 00:00:02,000\nx", "m.srt:6: the cue ends at"),
        ("m.vtt", "WEBVTT\n\n00:03.000 --> 00:61.000\nx", "m.vtt:3: not a cue"),
        ("m.vtt", "WEBVTT\n\n00:00.000 --> 00:01.000\none\n\nlost", "m.vtt:6: not a cue"),
        ("m.vtt", "words", "m.vtt:1: not WebVTT"),
        ("m.json", '{"segments": [\n{"start": 1,', "m.json:2: not JSON"),
        ("m.json", {"text": "no times"}, "made with timestamps"),
        ("m.json", {"segments": [SEGMENT, SEGMENT | {"end": 0}]}, r"segments\[1\]: times run from 0 up"),
        ("m.json", {"segments": [{"text": "x"}]}, r"segments\[0\]: no \"start\""),
        ("m.json", {"segments": [SEGMENT | {"text": "\ud83d"}]}, "whole characters"),
    ],
)
def test_malformed_transcript_error_names_the_location(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        attribute(TURNS, write_file(name, content))


def test_silence_gives_an_empty_transcript(write_file, caplog):
    for name, content in ("m.srt", ""), ("m.vtt", "WEBVTT\n\n"), ("m.json", {"text": "", "segments": []}):
        assert to_transcript(attribute(TURNS, write_file(name, content))) == ""
    assert caplog.text.count("no words") == 3


def test_output_does_not_overwrite_recogniser_files(write_file, cli, tmp_path):
    paths = [write_file("m.rttm", to_rttm(TURNS, "m")), write_file("m.json", FILES["whisper.json"])]
    for output, force in (write_file("m.srt", CUE), False), (paths[1], True):
        with pytest.raises(OutputError, match="left alone"):
            attribute_to_file(*paths, output, None, None, force)
    cli("attribute", *paths, "-o", tmp_path / "m.srt", "--force")
    assert (tmp_path / "m.srt").read_text() == (
        "1\n00:00:00,500 --> 00:00:01,900\na: Hello there,\n\n2\n00:00:02,100 --> 00:00:03,500\nb: who speaks?\n\n"
    )


def test_attribute_command_reads_a_ctm_from_stdin(cli, write_file):
    process = cli("attribute", write_file("hyp", to_rttm(TURNS, "m")), "/dev/stdin", input=FILES["m.ctm"])
    assert process.stdout == "[00:00:00] a: Hello there,\n\n[00:00:02] b: who speaks?\n"


def test_long_transcript_keeps_every_word_across_batches():
    cues = [make_cue([Word(n, n + 0.4, " x"), Word(n + 0.5, n + 0.9, " y")]) for n in range(2500)]
    turns = [Turn(n / 2, n / 2 + 0.5, f"s{n % 7}") for n in range(5000)]
    assert [(cue.start, cue.speaker) for cue in assign_speakers(cues, turns)] == [
        (start, speaker) for start, _, speaker in turns
    ]


def test_attribute_rejects_the_wrong_file_type(write_file, tmp_path):
    write_file("m.rttm", to_rttm(TURNS, "m"))
    for hypothesis, transcript, message in [
        (TURNS, write_file("plain.txt", TEXT), "a transcript needs times"),
        (TURNS, write_file("deep.json", "[" * 100_000), "nested too deep"),
        (write_file("m.wav", "RIFF"), "m.ctm", "a recording, where turns belong"),
    ]:
        with pytest.raises(InputError, match=message):
            attribute(hypothesis, transcript)
