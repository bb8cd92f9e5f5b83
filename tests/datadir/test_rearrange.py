"""`fix_data_dir`, `subset_data_dir`, `split_data_dir` and `combine_data_dirs`."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import DataDir, FailedMeetings, InputError, OutputError, SettingsError, run_stage
from diarkit.datadir.combine import combine_data_dirs
from diarkit.datadir.fix import fix_data_dir
from diarkit.datadir.split import split_data_dir
from diarkit.datadir.subset import SubsetOptions, subset_data_dir
from diarkit.datadir.validate import load_consistent_data_dir, validate_data_dir
from diarkit.formats.rttm import format_rttm_lines
from diarkit.stages.plan import Planner

TABLES = {
    "wav": ["a1 /x/a 1.wav", "a2 sox 'a  2.wav' -t wav - |", "b /x/b.wav", "c /x/c.wav"],
    "reco2meeting": ["a1 a", "a2 a", "b b", "c c"],
    "reco2dur": ["a1 60", "a2 50", "b 40", "c 30"],
    "reco2file_and_channel": ["a1 fa A", "a2 fa B", "b fb A", "c fc A"],
    "segments": ["ann-1 a1 1 5", "ann-2 b 2 3", "bob-1 a2 4.5 6", "cy-1 c 0 9"],
    "utt2spk": ["ann-1 ann", "ann-2 ann", "bob-1 bob", "cy-1 cy"],
    "spk2utt": ["ann ann-1 ann-2", "bob bob-1", "cy cy-1"],
    "text": ["ann-1 one  two", "ann-2", "bob-1 café", "cy-1 # three"],
    "feats.scp": ["ann-1 f.ark:1", "ann-2 f.ark:2", "bob-1 f.ark:3", "cy-1 f.ark:4[0:5]"],
    "cmvn.scp": ["ann c.ark:1", "bob c.ark:2", "cy c.ark:3"],
    "spk2gender": ["ann f", "bob m", "cy m"],
    "frame_shift": ["0.01"],
    "uem": ["a 1 0 25", "a 1 30 60"],
    "reco2num_spk": ["b 3"],
    "meeting2subdomain": ["a lecture", "b coffee", "c coffee"],
    "rttm": format_rttm_lines("a", [(1, 3, "ann")]) + format_rttm_lines("b", [(2, 3, "ann")]),
    "stm": [";; a comment", "fa A ann 1 5 one two", "fc A cy 0 9 three"],
    "places.scp": ["a p.ark:1", "c p.ark:2"],
    "moods": ["ann-1 calm", "ann-1 bored", "cy-1 glad"],
    "ages": ["ann 30", "cy 40"],
    "README": ["Made by hand.", "", "a remark"],
}


@pytest.fixture
def full_data(tmp_path):
    return write_tables(tmp_path / "full", **TABLES)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def read_table_lines(directory, name):
    return (directory / name).read_text().splitlines()


def summarize_meetings(path):
    return [(m.id, m.mics, m.regions, m.uem, m.num_speakers) for m in DataDir(path).meetings.values()]


def test_subset_filters_every_table_by_key_type(full_data, tmp_path):
    output = tmp_path / "out"
    subset_data_dir(full_data, output, SubsetOptions(["a"]))
    assert summarize_meetings(output) == summarize_meetings(full_data)[:1]
    assert read_table_lines(output, "text") == ["ann-1 one  two", "bob-1 café"]
    assert read_table_lines(output, "spk2utt") == ["ann ann-1", "bob bob-1"]
    assert read_table_lines(output, "cmvn.scp") == TABLES["cmvn.scp"][:2]
    assert read_table_lines(output, "stm") == TABLES["stm"][:2]
    assert read_table_lines(output, "moods") == TABLES["moods"][:2]
    assert (read_table_lines(output, "places.scp"), read_table_lines(output, "ages")) == (["a p.ark:1"], ["ann 30"])
    assert read_table_lines(output, "README") == TABLES["README"]
    assert read_files(full_data).keys() - read_files(output).keys() == {"reco2num_spk"}


def test_subset_keeps_empty_reference_of_silent_meeting(full_data, tmp_path):
    subset_data_dir(full_data, tmp_path / "out", SubsetOptions(["c"]))
    assert DataDir(tmp_path / "out").meetings["c"].reference.turns == []


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({}, "abc"),
        ({"first": 2}, "ab"),
        ({"last": 1}, "c"),
        ({"shortest": 2}, "bc"),
        ({"spread": 2}, "ab"),
        ({"subdomains": ["coffee"], "first": 1}, "b"),
        ({"meetings": ["b"], "invert": True}, "ac"),
        ({"meeting_list": "reco2num_spk"}, "b"),
        ({"utt_list": "moods"}, "ac"),
        ({"spk_list": "ages", "subdomains": ["coffee"]}, "bc"),
    ],
)
def test_subset_options_select_expected_meetings(full_data, tmp_path, choice, expected):
    choice = {name: full_data / value if name.endswith("_list") else value for name, value in choice.items()}
    subset_data_dir(full_data, tmp_path / "out", SubsetOptions(**choice))
    assert "".join(load_consistent_data_dir(tmp_path / "out").meetings) == expected


def test_subset_rejects_unsatisfiable_options(full_data, tmp_path):
    for choice, message in [
        (SubsetOptions(["a1"]), "has no meeting a1"),
        (SubsetOptions(meeting_list=full_data / "wav.scp"), "wav.scp:1: 'a1' is not a meeting"),
        (SubsetOptions(subdomains=["tea"]), "has no subdomain tea"),
        (SubsetOptions(first=4), "has only 3"),
        (SubsetOptions(status="failed"), "no meeting"),
    ]:
        with pytest.raises(InputError, match=message):
            subset_data_dir(full_data, tmp_path / "out", choice)
    with pytest.raises(SettingsError):
        SubsetOptions(first=1, last=1)
    assert not (tmp_path / "out").exists()


def test_split_then_combine_gives_the_same_bytes(full_data, tmp_path):
    (full_data / "text").write_bytes((full_data / "text").read_text().encode("latin-1"))
    parts = split_data_dir(full_data, 9)
    assert parts == [full_data / "split3" / number for number in "123"]
    combine_data_dirs(tmp_path / "out", parts)
    assert read_files(tmp_path / "out") == read_files(full_data)


def test_split_balances_by_duration(tmp_path):
    paths = {
        key: write_audio_file(tmp_path / f"{key}.wav", np.zeros(n * RATE))
        for key, n in zip("abcd", [1, 2, 3, 6], strict=True)
    }
    data = write_tables(tmp_path / "data", wav=[f"{key} {path}" for key, path in paths.items()])
    assert ["".join(DataDir(part).meetings) for part in split_data_dir(data, 2)] == ["d", "abc"]
    write_tables(data, uem=["d 1 0 0.5"])
    assert ["".join(DataDir(part).meetings) for part in split_data_dir(data, 2)] == ["cd", "ab"]


def test_split_and_fix_keep_recordings_without_segments(tmp_path):
    data = write_tables(
        tmp_path / "data", **{name: TABLES[name] for name in ("wav", "reco2meeting", "reco2dur", "rttm")}
    )
    write_tables(data, segments=["u a2 1 2", "v c 1 -1", "w c 3 3"])
    expected = [*summarize_meetings(data)[:2], ("c", {"c": "/x/c.wav"}, [(1, 30)], None, None)]
    output = tmp_path / "out"
    parts = split_data_dir(data, 3)
    combine_data_dirs(output, parts)
    assert len(parts) == 2
    fix_data_dir(data)
    for directory in output, data:
        assert summarize_meetings(directory) == expected
        assert list(DataDir(directory).recordings) == ["a2", "c"]
        assert (
            Planner("sad", DataDir(directory), {"system": "icsi"}).plan_task(DataDir(directory).meetings["b"]).speech
            == []
        )
    assert fix_data_dir(data)[1] is None


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"reco2meeting": ["z a"], "rttm": []}, "both have the meeting a"),
        ({"wav": ["a1 z.wav"], "segments": ["zed-1 a1 0 1"], "reco2meeting": ["a1 z"]}, "both have the recording a1"),
        ({"segments": ["cy-1 z 0 1"], "utt2spk": ["cy-1 cy"]}, "both have the utterance cy-1"),
        ({"rttm": None}, "has no reference"),
        ({"ref.rttm": []}, "is a result of `diarize`"),
        ({"segments": None, "utt2spk": None}, "has no segments"),
        ({"feats.scp": ["zed-1 g.ark:1"], "frame_shift": ["0.02"]}, "frame shift of 0.02"),
        ({"segments": ["cy-2 z 0 1"], "utt2spk": ["cy-2 cy"], "spk2gender": ["cy f"]}, "spk2gender differ on cy"),
        ({"utt2spk": ["zed-1 abe"]}, "would not sort"),
    ],
)
def test_combine_rejects_duplicate_ids_and_incompatible_sources(full_data, tmp_path, changed, message):
    other = {"wav": ["z z.wav"], "segments": ["zed-1 z 0 1"], "utt2spk": ["zed-1 zed"], "rttm": []} | changed
    write_tables(tmp_path / "other", **{name: table for name, table in other.items() if table is not None})
    with pytest.raises(InputError, match=message):
        combine_data_dirs(tmp_path / "out", [full_data, tmp_path / "other"])
    assert not (tmp_path / "out").exists()


def test_combine_omits_only_incomplete_kaldi_tables(full_data, tmp_path, caplog):
    other = write_tables(tmp_path / "other", wav=["z z.wav"], segments=["z1 z 0 1"], rttm=[], utt2uniq=["z1 y"])
    output = tmp_path / "out"
    combine_data_dirs(output, [other, full_data])
    assert summarize_meetings(output) == summarize_meetings(full_data) + summarize_meetings(other)
    omitted_tables = {"text", "feats.scp", "cmvn.scp", "spk2gender", "reco2dur", "reco2file_and_channel"}
    assert read_files(full_data).keys() - read_files(output).keys() == omitted_tables
    assert all(f"{name} is left out" in caplog.text for name in omitted_tables)
    assert read_table_lines(output, "utt2uniq")[-2:] == ["cy-1 cy-1", "z1 y"]


def test_commands_never_overwrite_user_files(full_data, tmp_path):
    user_directory = write_tables(tmp_path / "mine", notes=["keep"])
    for output in full_data, user_directory:
        with pytest.raises(OutputError):
            subset_data_dir(full_data, output, SubsetOptions())
        with pytest.raises(OutputError):
            combine_data_dirs(output, [full_data])
    write_tables(full_data / "split2/1", text=["mine"])
    write_tables(split_data_dir(full_data, 2)[0], uem=["a 1 0 1"])
    split_data_dir(full_data, 2)
    assert [path.read_text() for path in full_data.glob(".backup/*/split2/1/text")] == ["mine\n"]
    assert [path.read_text() for path in full_data.glob("split2/1/.backup/*/uem")] == ["a 1 0 1\n"]


def test_fix_sorts_and_cleans_and_backs_up_only_what_it_changes(full_data, caplog):
    clean = read_files(full_data)
    assert fix_data_dir(full_data)[1] is None
    malformed_bytes = ("\ufeff" + "\r\n\r\n".join([*reversed(TABLES["segments"]), "cy-1 c 1 2", "x c 5 4"])).encode()
    (full_data / "segments").write_bytes(malformed_bytes)
    write_tables(full_data, spk2utt=["who ann-1"], utt2lang=[], **{"segments.bak": ["old c 0 1"]})
    _, backup = fix_data_dir(full_data)
    assert read_files(full_data) == clean | {"segments.bak": b"old c 0 1\n"}
    assert read_files(backup) == {"segments": malformed_bytes, "spk2utt": b"who ann-1\n", "utt2lang": b""}
    assert "only the first line is kept of cy-1" in caplog.text and "lines of x are malformed" in caplog.text


def test_fix_drops_from_every_table_what_the_user_removed(full_data, caplog):
    write_tables(full_data, wav=TABLES["wav"][:3], utt2spk=["ann-1 ann", "cy-1 cy"])
    assert summarize_meetings(fix_data_dir(full_data)[0].path) == [
        ("a", DataDir(full_data).meetings["a"].mics, [(1, 5)], [(0, 25), (30, 60)], None)
    ]
    assert list(DataDir(full_data).meetings["a"].mics) == ["a1", "a2"]
    assert (
        read_table_lines(full_data, "spk2gender"),
        read_table_lines(full_data, "ages"),
        read_table_lines(full_data, "rttm"),
    ) == (
        ["ann f"],
        ["ann 30"],
        TABLES["rttm"][:1],
    )
    assert (read_table_lines(full_data, "places.scp"), read_table_lines(full_data, "README")) == (
        ["a p.ark:1"],
        TABLES["README"],
    )
    assert "segments: kept 1 of 4 lines; dropped ann-2, bob-1, cy-1" in caplog.text


def test_fix_marks_meeting_without_features_as_failed(full_data):
    write_tables(full_data, **{"feats.scp": TABLES["feats.scp"][:3]})
    assert fix_data_dir(full_data)[0].failed == {"c": "no utterance of it was in feats.scp"}


@pytest.mark.parametrize(
    "changed",
    [
        {"wav": [*TABLES["wav"], "b again.wav"]},
        {"segments": [*TABLES["segments"], "x nowhere 0 1"]},
        {"segments": [*TABLES["segments"], "x b 0 1"]},
        {"reco2meeting": [*TABLES["reco2meeting"], "d d"]},
        {"spk2utt": ["ann ann-1", "bob bob-1 ann-2", "cy cy-1"]},
        {"spk2utt": [*TABLES["spk2utt"], "dee dee-1"]},
        {"text": [*TABLES["text"], "x words"]},
        {"text": TABLES["text"][1:]},
        {"spk2gender": [*TABLES["spk2gender"], "dee f"]},
        {"reco2dur": TABLES["reco2dur"][1:]},
        {"reco2num_spk": ["a 2", "a1 2"]},
        {"uem": ["a 1 0 1", "d 1 0 1"]},
        {"rttm": TABLES["rttm"] + format_rttm_lines("d", [(0, 1, "x")])},
    ],
)
def test_fix_repairs_every_error_that_suggests_it(full_data, changed):
    with pytest.raises(InputError, match="`diarkit fix`"):
        load_consistent_data_dir(write_tables(full_data, **changed))
    assert list(fix_data_dir(full_data)[0].meetings) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "changed",
    [
        {"text": ["x words"]},
        {"feats.scp": ["x f.ark:1"]},
        {"utt2spk": ["x ann"]},
        {"spk2gender": ["dee f"]},
        {"segments": ["x nowhere 0 1"]},
        {"reco2meeting": ["d d"]},
        {"reco2meeting": [*TABLES["reco2meeting"][1:], "typo a"]},
        {"rttm": format_rttm_lines("a_d01", [(0, 1, "x")])},
        {"uem": ["d 1 0 1"]},
        {"reco2num_spk": ["a1 2"]},
    ],
    ids=str,
)
def test_error_does_not_suggest_fix_for_unrepairable_table(full_data, changed):
    with pytest.raises(InputError, match=r"correct them, or remove the file|give its meeting there") as error_info:
        load_consistent_data_dir(write_tables(full_data, **changed))
    assert "diarkit fix" not in str(error_info.value)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"text": ["x words"]}, "no utterance is in all of"),
        ({"rttm": format_rttm_lines("a_d01", [(0, 1, "x")])}, "none of its ids"),
        ({"reco2meeting": ["a1 a"]}, "add the meeting id of each"),
    ],
)
def test_fix_changes_nothing_if_repair_is_ambiguous(full_data, changed, message):
    before = read_files(write_tables(full_data, **changed))
    with pytest.raises(InputError, match=message):
        fix_data_dir(full_data)
    assert read_files(full_data) == before


def test_validate_warns_of_kaldi_violations(mono, caplog):
    validate_data_dir(write_tables(mono, segments=["v m 2 -1", "u m 0 1"]))
    assert all(cause in caplog.text for cause in ("no utt2spk", "ends at -1", "segments is not sorted"))
    fix_data_dir(mono)
    caplog.clear()
    validate_data_dir(mono)
    assert not caplog.text


@pytest.fixture(scope="module")
def stage_outputs(tmp_path_factory):
    """Return a directory with features and a result for two meetings with speech, a silent one and a failed one."""
    root = tmp_path_factory.mktemp("stages")
    samples, turns = synthesize_meeting(2, pattern=(("ann", 4), ("bob", 4)))
    audio = {"a1": samples[0], "a2": samples[1], "b": samples[0], "quiet": np.zeros(RATE)}
    data = write_tables(
        root / "data",
        wav=[
            "bad false |",
            *(f"{key} {write_audio_file(root / f'{key}.wav', signal)}" for key, signal in audio.items()),
        ],
        reco2meeting=["a1 a", "a2 a", "b b", "bad bad", "quiet quiet"],
        rttm=format_rttm_lines("a", turns) + format_rttm_lines("b", turns),
    )
    with pytest.raises(FailedMeetings):
        run_stage("beamform", data, root / "beam", system="icsi")
    run_stage("features", root / "beam", root / "feats", system="icsi", allow_partial=True)
    run_stage("diarize", root / "feats", root / "result", system="icsi", allow_partial=True)
    return root


def plan_tasks(path):
    data = DataDir(path)
    planner = Planner("diarize", data, {"system": "icsi"})
    return {key: (planner.plan_task(m), replace(m, reference=m.reference.turns)) for key, m in data.meetings.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["beam", "feats", "result"])
def test_planned_tasks_are_unchanged_by_rearranging(stage_outputs, tmp_path, name):
    expected = plan_tasks(stage_outputs / name)
    copy = tmp_path / "copy"
    assert bool(expected["a"][0].feats) == (name == "feats") and expected["a"][0].wav
    subset_data_dir(stage_outputs / name, copy, SubsetOptions())
    assert fix_data_dir(copy)[1] is None
    parts = split_data_dir(copy, 4)
    assert len(parts) == (3 if name == "beam" else 2)
    assert {key: task for part in parts for key, task in plan_tasks(validate_data_dir(part).path).items()} == expected
    subset_data_dir(copy, tmp_path / "ok", SubsetOptions(status="ok"))
    subset_data_dir(copy, tmp_path / "rest", SubsetOptions(status="ok", invert=True))
    for sources in parts, [tmp_path / "rest", tmp_path / "ok"]:
        combine_data_dirs(tmp_path / "out", sources)
        assert plan_tasks(tmp_path / "out") == expected
        assert read_files(tmp_path / "out") == {
            k: v for k, v in read_files(stage_outputs / name).items() if not k.endswith(".ark")
        }


def test_subset_of_diarized_directory_is_diarized(stage_outputs, tmp_path):
    for name in "result", "feats":
        subset_data_dir(stage_outputs / name, tmp_path / name, SubsetOptions(["a" if name == "result" else "b"]))
    assert diarkit.score(tmp_path / "result", tmp_path / "result").overall.der > 0
    with pytest.raises(InputError, match="would be treated as a reference"):
        combine_data_dirs(tmp_path / "out", [tmp_path / "result", tmp_path / "feats"])
    (tmp_path / "result/ref.rttm").unlink()
    subset_data_dir(tmp_path / "result", tmp_path / "again", SubsetOptions())
    assert DataDir(tmp_path / "again").meetings["a"].reference is None


def test_fix_respects_user_edits_to_stage_output(stage_outputs, tmp_path):
    edited = shutil.copytree(stage_outputs / "feats", tmp_path / "edited")
    write_tables(edited, segments=[line for line in read_table_lines(edited, "segments") if line.startswith("b")])
    meetings = fix_data_dir(edited)[0].meetings
    assert (meetings["a"].status, list(meetings["a"].mics), plan_tasks(edited)["a"][0].speech) == (
        "no-speech",
        ["a1", "a2"],
        [],
    )
    assert plan_tasks(edited)["b"] == plan_tasks(stage_outputs / "feats")["b"]

    edited = shutil.copytree(stage_outputs / "result", tmp_path / "result")
    write_tables(edited, wav=read_table_lines(edited, "wav.scp")[1:])
    assert list(fix_data_dir(edited)[0].meetings) == ["b", "bad", "quiet"]
    assert {line.split()[1] for name in ("rttm", "ref.rttm") for line in read_table_lines(edited, name)} == {"b"}
