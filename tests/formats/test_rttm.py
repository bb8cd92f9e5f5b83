import pytest

from diarkit.errors import InputError
from diarkit.formats.rttm import format_rttm_lines, read_rttm
from diarkit.timeline import Turn

RTTM_TEXT = "SPEAKER m.1 1 0.500 2.000 <NA> <NA> Zoë <NA> <NA>\nSPEAKER m.1 1 3.000 1.250 <NA> <NA> 007 <NA> <NA>\n"
TURNS = [Turn(0.5, 2.5, "Zoë"), Turn(3, 4.25, "007")]


def parse_rttm_text(tmp_path, text):
    (tmp_path / "rttm").write_bytes(text.encode())
    return read_rttm(tmp_path / "rttm")


def test_rttm_output_follows_nist_format():
    assert format_rttm_lines("m.1", TURNS) == RTTM_TEXT.splitlines()


@pytest.mark.parametrize(
    "text",
    [
        RTTM_TEXT,
        RTTM_TEXT.rstrip(),
        "\ufeff" + RTTM_TEXT.replace("\n", "\r\n"),
        RTTM_TEXT.replace(" ", "\t"),
        ";; comment\n# another\n" + RTTM_TEXT.replace("\n", " \n\n"),
        RTTM_TEXT.replace(" <NA>\n", "\n"),
        RTTM_TEXT.replace("<NA> <NA>\n", "0.93 <NA>\n"),
        RTTM_TEXT.replace("<NA>", "NA").replace("SPEAKER", "speaker"),
        RTTM_TEXT.replace("0.500", "5e-1").replace("2.000", "2.0*"),
        "SPKR-INFO m.1 1 <NA> <NA> <NA> unknown Zoë <NA>\n" + RTTM_TEXT,
    ],
)
def test_rttm_syntax_variants_give_same_turns(tmp_path, text):
    assert {name: annotation.turns for name, annotation in parse_rttm_text(tmp_path, text).items()} == {"m.1": TURNS}


def test_rttm_non_speaker_lines_are_parsed_and_retained(tmp_path):
    text = (
        "NOSCORE m 1 1 2 <NA> <NA> <NA> <NA>\nNON-LEX m 1 4 1 <NA> laugh a <NA>\n"
        "LEXEME m 1 6 1 yes lex a <NA>\nLEXEME m 1 <NA> <NA> no lex a <NA>\n"
    )
    annotation = parse_rttm_text(tmp_path, text)["m"]
    assert (annotation.turns, annotation.noscore, annotation.nonlex, annotation.words) == (
        [],
        [(1, 3)],
        [(4, 5)],
        [(6, 7)],
    )
    assert [line.text for line in annotation.lines] == text.splitlines()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("m 1 0 10", "starts with a type"),
        ("SPEAKER m 1 0 1 <NA> <NA> a", "9 or 10 fields, not 8"),
        ("SPEAKER m 1 0 1 <NA> <NA> Ann Lee <NA> <NA>", "cannot hold spaces"),
        ("SPEAKER m 1 0 1 <NA> <NA> Ann Lee <NA>", "cannot hold spaces"),
        ("SPEAKER my talk 1 0 1 <NA> <NA> a <NA>", "cannot hold spaces"),
        ("SPEAKER m 1 0,5 1 <NA> <NA> a <NA>", "onset .* not '0,5'"),
        ("SPEAKER m 1 0 -1 <NA> <NA> a <NA>", "duration .* not '-1'"),
        ("NOSCORE m 1 nan 1 <NA> <NA> <NA> <NA>", "onset"),
    ],
)
def test_invalid_rttm_error_names_line_and_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"rttm:3: .*{cause}"):
        parse_rttm_text(tmp_path, RTTM_TEXT + line)
