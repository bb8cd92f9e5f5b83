"""What `score` takes as a reference, a hypothesis and a UEM, and how it pairs their recordings."""

import math
from dataclasses import asdict

import pytest
from outcomes import SETTINGS

from diarkit.api.score import score
from diarkit.datadir.reader import DataDir
from diarkit.datadir.tables import build_side_tables
from diarkit.errors import FailedMeetings, InputError, SettingsError
from diarkit.formats.datadir import Meeting
from diarkit.formats.origin import Origin
from diarkit.formats.rttm import format_rttm_lines
from diarkit.formats.text import write_lines
from diarkit.timeline import Turn

TEN_SECONDS = [Turn(0, 10, "a")]
EIGHT_SECONDS = [Turn(0, 8, "x")]


def format_rttm(**turns):
    return [line for name in turns for line in format_rttm_lines(name, turns[name])]


def write_data_dir(path, names, tables):
    path.mkdir()
    for name, lines in {"wav.scp": [f"{name} {name}.wav" for name in names], **tables}.items():
        write_lines(path / name, lines)
    return path


def write_result(path, statuses, tables, **origin):
    origin = Origin(**{"stage": "diarize", "speech": "detected", "settings": SETTINGS, **origin})
    meetings = [Meeting(name, {name: "x.wav"}, status=status, origin=origin) for name, status in statuses.items()]
    return write_data_dir(path, statuses, build_side_tables(meetings) | tables)


def get_unmatched(scores):
    return {kind: names for kind, names in asdict(scores.unmatched).items() if names}


def test_score_is_equal_for_all_input_types(tmp_path):
    data = write_data_dir(tmp_path / "data", ["m"], {"rttm": format_rttm(m=TEN_SECONDS)})
    out = write_result(tmp_path / "out", {"m": "ok"}, {"rttm": format_rttm(m=EIGHT_SECONDS)})
    write_lines(tmp_path / "uem", ["m 1 5 10"])
    for reference in data, str(data), DataDir(data), data / "rttm", TEN_SECONDS, {"m": TEN_SECONDS}, [(0, 10, 1)]:
        for hypothesis in out, DataDir(out), str(out / "rttm"), EIGHT_SECONDS, {"m": EIGHT_SECONDS}:
            for uem in tmp_path / "uem", [(5, math.inf)], {"m": [(5, 10)]}:
                assert score(reference, hypothesis, uem=uem).overall.der == 40


def test_missing_recording_is_missed_and_extra_recording_is_false_alarm(caplog):
    scores = score({"both": TEN_SECONDS, "lost": TEN_SECONDS}, {"both": TEN_SECONDS, "new": EIGHT_SECONDS})
    assert (scores.overall.miss, scores.overall.false_alarm, scores.recordings["new"].der) == (50, 40, None)
    assert get_unmatched(scores) == {"missing": ["lost"], "extra": ["new"]}
    assert [message.split(": ")[-1] for message in caplog.messages] == ["lost", "new"]


def test_uem_determines_whether_an_extra_recording_is_scored(caplog):
    uem = {"m": [(0, 10)], "quiet": [(0, 4)], "idle": [(0, 9)]}
    scores = score(
        {"m": TEN_SECONDS, "free": TEN_SECONDS},
        {"m": TEN_SECONDS, "free": TEN_SECONDS, "quiet": EIGHT_SECONDS, "other": EIGHT_SECONDS},
        uem=uem,
    )
    assert (scores.overall.der, list(scores.recordings), scores.protocol.uem) == (20, ["free", "m", "quiet"], "some")
    assert get_unmatched(scores) == {
        "extra": ["quiet"],
        "unscored": ["other"],
        "without_uem": ["free"],
        "uem_only": ["idle"],
    }
    assert [message.split(": ")[-1] for message in caplog.messages] == ["quiet", "other", "free", "idle"]


def test_reference_directory_provides_uem_subdomains_and_silent_meetings(tmp_path):
    tables = {
        "rttm": format_rttm(a=TEN_SECONDS, b=TEN_SECONDS),
        "uem": ["a 1 0 10", "b 1 0 10", "quiet 1 0 2"],
        "meeting2subdomain": ["a lecture", "quiet lecture"],
    }
    data = write_data_dir(tmp_path / "data", ["a", "b", "quiet"], tables)
    hypothesis = {"a": TEN_SECONDS, "b": EIGHT_SECONDS, "quiet": TEN_SECONDS}
    scores = score(data, hypothesis)
    assert {name: tally.der for name, tally in scores.subdomains.items()} == {"(none)": 20, "lecture": 20}
    assert (get_unmatched(scores), scores.protocol.uem, scores.protocol.speech) == ({}, "all", None)
    assert score(data, hypothesis, uem={"b": [(0, 8)]}).overall.der == pytest.approx(100 * 2 / 18)


def test_result_directory_provides_the_fallback_uem_and_the_protocol(tmp_path):
    tables = {"rttm": format_rttm(m=EIGHT_SECONDS), "ref.rttm": format_rttm(m=TEN_SECONDS), "uem": ["m 1 5 10"]}
    out = write_result(tmp_path / "out", {"m": "ok", "quiet": "no-speech"}, tables, speech="reference", bounded=True)
    scores = score(out, out)
    assert (scores.overall.der, scores.unmatched.missing) == (40, [])
    assert str(scores.protocol).endswith("speech from the reference, speaker counts given")
    assert score({"m": TEN_SECONDS}, out).overall.der == 40
    assert score({"m": TEN_SECONDS}, out, uem={"m": [(0, 10)]}).overall.der == 20


def test_failed_meetings_are_excluded_only_with_allow_partial(tmp_path, caplog):
    out = write_result(tmp_path / "out", {"good": "ok", "bad": "failed"}, {"rttm": format_rttm(good=EIGHT_SECONDS)})
    with pytest.raises(FailedMeetings, match=r"(?s)bad failed.*--allow-partial"):
        score({"good": TEN_SECONDS, "bad": TEN_SECONDS}, out)
    scores = score({"good": TEN_SECONDS, "bad": TEN_SECONDS}, out, allow_partial=True)
    assert (scores.overall.der, list(scores.recordings), get_unmatched(scores)) == (20, ["good"], {"failed": ["bad"]})
    assert "bad" in caplog.text


def test_score_rejects_a_directory_in_the_wrong_role(tmp_path):
    with pytest.raises(InputError, match="no reference"):
        score(write_result(tmp_path / "out", {"m": "ok"}, {"rttm": format_rttm(m=EIGHT_SECONDS)}), EIGHT_SECONDS)
    with pytest.raises(InputError, match="diarkit sad"):
        score(
            TEN_SECONDS, write_result(tmp_path / "sad", {"m": "ok"}, {"rttm": format_rttm(m=TEN_SECONDS)}, stage="sad")
        )
    with pytest.raises(InputError, match="no rttm"):
        score(TEN_SECONDS, write_data_dir(tmp_path / "data", ["m"], {}))


def test_score_accepts_an_empty_reference_or_hypothesis(tmp_path, caplog):
    (tmp_path / "empty").touch()
    assert score(TEN_SECONDS, tmp_path / "empty").overall.der == score(TEN_SECONDS, []).overall.der == 100
    assert score(tmp_path / "empty", tmp_path / "empty").to_dict()["overall"]["der"] is None
    assert "undefined" in caplog.text


def test_score_rejects_a_uem_without_a_matching_id(tmp_path):
    write_lines(tmp_path / "uem", ["# regions", "m_d01 1 0 5"])
    with pytest.raises(InputError, match=r"uem:2: .*'m_d01', not 'm'"):
        score({"m": TEN_SECONDS}, {"m": EIGHT_SECONDS}, uem=tmp_path / "uem")


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ([(5, 4, "x")], "end follows its start"),
        ([(math.nan, 4, "x")], "starts at 0 or later"),
        ([(0, math.inf, "x")], "never ends"),
        ([(0, 4)], "a turn is"),
        ([("x", 0, 4)], "in seconds"),
        (None, "hypothesis takes a path"),
        ({"m": "m.rttm"}, "hypothesis takes a path"),
        ({"m": TEN_SECONDS, "n": TEN_SECONDS}, "a plain list is one recording"),
    ],
)
def test_score_rejects_invalid_turns(hypothesis, message):
    with pytest.raises(InputError, match=message):
        score(TEN_SECONDS, hypothesis)


@pytest.mark.parametrize("collar", [-0.25, math.nan, math.inf])
def test_score_rejects_an_invalid_collar(collar):
    with pytest.raises(SettingsError, match="collar"):
        score(TEN_SECONDS, TEN_SECONDS, collar=collar)
