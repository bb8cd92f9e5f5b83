"""Chaining of commands: each accepts the output of another, and confidences are preserved with the turns."""

import json

import numpy as np
import pytest
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import InputError, Turn
from diarkit.resegmentation.binarization import remove_short_segments

PATTERN = (("ann", 4), ("bob", 4))


def read_page_data(path):
    return json.loads(path.read_text().partition('type="application/json">')[2].partition("</script>")[0])


@pytest.mark.slow
def test_run_output_directory_preserves_silent_meetings_and_confidences(tmp_path, cli):
    files = (
        write_audio_file(tmp_path / "in/a.wav", synthesize_meeting(pattern=PATTERN)[0]),
        write_audio_file(tmp_path / "in/b.wav", np.zeros(RATE)),
    )
    out = tmp_path / "out"
    cli("run", *files, "--out-dir", out, "--nj", 1)
    expected = diarkit.diarize(files[0])
    assert all(0.5 < turn.confidence <= 1 for turn in expected)
    exported = json.loads(diarkit.convert(out, "json"))["recordings"]
    assert exported["b"] == [] and [turn["confidence"] for turn in exported["a"]] == [
        turn.confidence for turn in expected
    ]
    assert diarkit.score({"a": expected}, out).overall.der == 0
    ctm = tmp_path / "words.ctm"
    ctm.write_text("a 1 2.0 0.5 hello\n")
    assert diarkit.attribute(out, ctm)["a"][0].speaker == "spk01"
    for data in files, files[:1], [tmp_path / "in"]:
        cli("report", *data, out, "-o", tmp_path / "all.html", "--no-audio")
    assert read_page_data(tmp_path / "all_files/a.html")["lanes"][0]["turns"][0][2] == expected[0].confidence
    (out / "a.named.rttm").write_text((out / "a.rttm").read_text())
    with pytest.raises(InputError, match="both hold the turns of a"):
        diarkit.convert(out, "csv")


def test_diarize_stage_preserves_confidences(tmp_path):
    wav = write_audio_file(tmp_path / "m.wav", synthesize_meeting(pattern=PATTERN)[0])
    hyp = diarkit.run_stage("diarize", write_tables(tmp_path / "data", wav=[f"m {wav}"]), tmp_path / "hyp")
    assert diarkit.convert(hyp, "csv") == diarkit.convert({"m": diarkit.diarize(wav)}, "csv")


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--mics", "--tracks"])
def test_report_accepts_the_same_inputs_as_run(tmp_path, cli, flag):
    samples, turns = synthesize_meeting(2, pattern=PATTERN)
    if flag == "--tracks":
        samples = samples * [np.arange(samples.shape[1]) // int(turns[1].start * RATE) == n for n in range(2)]
    files = [
        write_audio_file(tmp_path / "call" / f"{name}.wav", channel)
        for name, channel in zip(["Ann", "Bob"], samples, strict=True)
    ]
    rttm = tmp_path / "m.rttm"
    for run_inputs, report_inputs in ([*files, flag], [*files, flag]), ([tmp_path / "call", flag], [tmp_path / "call"]):
        cli("run", *run_inputs, "--system", "icsi", "-o", rttm, "--report", tmp_path / "run.html")
        cli("report", *report_inputs, rttm, "-o", tmp_path / "again.html")
        run_data, report_data = (read_page_data(tmp_path / name) for name in ("run.html", "again.html"))
        assert run_data["lanes"] == report_data["lanes"] and run_data["sound"]["peaks"] == report_data["sound"]["peaks"]


def write_ctm(directory, *words):
    path = directory / "m.ctm"
    path.write_text("".join(f"m 1 {start} 0.3 {word}\n" for start, word in words))
    return path


def test_speaker_change_snaps_to_a_nearby_sentence_end(tmp_path):
    ctm = write_ctm(tmp_path, (0, "That"), (0.3, "is"), (0.6, "all."), (0.9, "Thank"), (1.2, "you"), (1.5, "all"))

    def get_first_speaker_text(change_time):
        cues = diarkit.attribute([Turn(0, change_time, "a"), Turn(change_time, 3, "b")], ctm)["m"]
        return "".join(cue.text for cue in cues if cue.speaker == "a").strip()

    assert get_first_speaker_text(0.65) == get_first_speaker_text(0.9) == get_first_speaker_text(1.2) == "That is all."
    assert get_first_speaker_text(2.5) == "That is all. Thank you all"


def test_markdown_lists_speakers_and_escapes_markup(tmp_path):
    turns = [Turn(0, 30, "*Ann* | <b>"), Turn(60, 70, "Bob")]
    minutes = diarkit.to_transcript(diarkit.attribute(turns, write_ctm(tmp_path, (1, "[x](y)"), (61, "#1"))), "md")
    assert minutes.splitlines()[6:8] == [r"| \*Ann\* \| \<b\> | 00:00:30 | 75% |", "| Bob | 00:00:10 | 25% |"]
    assert minutes.endswith("(00:00:01): \\[x\\](y)\n\n**Bob** (00:01:01): \\#1\n")


def test_short_segments_merge_into_adjacent_turns_and_given_speech_is_kept():
    def get_active_frames(keep_speech):
        activity = np.zeros((100, 2), bool)
        activity[:30, 0] = activity[30:35, 1] = activity[10:14, 1] = activity[60:65, 1] = True
        remove_short_segments(activity, keep_speech)
        return [np.flatnonzero(column).tolist() for column in activity.T]

    assert get_active_frames(False) == [list(range(35)), []] and get_active_frames(True) == [
        list(range(35)),
        list(range(60, 65)),
    ]
