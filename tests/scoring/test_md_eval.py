"""Comparison with NIST's md-eval: equal scores on random RTTMs, and correct scores where md-eval has defects."""

import random
import re
import shutil
import subprocess

import pytest

from diarkit.api.score import score

needs_md_eval = pytest.mark.skipif(not shutil.which("sctk"), reason="md-eval is not installed (Debian's sctk)")

MD_EVAL_LABELS = {
    "speaker": "SCORED SPEAKER TIME",
    "missed": "MISSED SPEAKER TIME",
    "false": "FALARM SPEAKER TIME",
    "confused": "SPEAKER ERROR TIME",
    "speech": "SCORED SPEECH",
    "missed_speech": "MISSED SPEECH",
    "false_speech": "FALARM SPEECH",
    "der": "DIARIZATION ERROR",
}


def format_line(recording, start, duration, speaker="<NA>", kind="SPEAKER", channel=1):
    subtype = {"NON-LEX": "laugh", "LEXEME": "lex"}.get(kind, "<NA>")
    word = "word" if kind == "LEXEME" else "<NA>"
    return f"{kind} {recording} {channel} {start:.4f} {duration:.4f} {word} {subtype} {speaker} <NA> <NA>\n"


def write_files(directory, **texts):
    for name, lines in texts.items():
        (directory / name).write_text("".join(lines))
    return [directory / name for name in texts]


def run_md_eval(reference, hypothesis, uem=None, collar=0, skip_overlap=False):
    """Return md-eval's scores by recording, with the pooled scores under ALL."""
    options = ["-c", str(collar), *(["-u", uem] if uem else []), *(["-1"] if skip_overlap else [])]
    command = ["sctk", "md-eval", "-af", "-r", reference, "-s", hypothesis, *options]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    _, *parts = re.split(r"Speaker Diarization for (?:f=)?(\S+) \*\*\*", output)
    return {
        name: {key: float(re.search(rf"{label} = *([\d.]+)", text)[1]) for key, label in MD_EVAL_LABELS.items()}
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


def write_random_set(directory, seed, marks, nonlex):
    """Write RTTMs and a UEM with overlap, self-overlap and empty turns. The reference spans the whole hypothesis."""
    rng = random.Random(seed)
    reference = []
    hypothesis = []
    uem = []
    for name in (f"rec{number}" for number in range(8)):
        ref_count = rng.randint(1, 6)
        hyp_count = rng.randint(1, 8)
        reference += [
            format_line(name, 0, 1, "r0"),
            format_line(name, 129, 1, "r0"),
            format_line(name, rng.uniform(1, 99), 0, "r0"),
        ]
        for _ in range(rng.randint(10, 40)):
            start = rng.uniform(1, 110)
            duration = rng.uniform(0.05, 6)
            speaker = rng.randrange(ref_count)
            reference.append(format_line(name, start, duration, f"r{speaker}"))
            hyp_speaker = speaker % hyp_count if rng.random() < 0.6 else rng.randrange(hyp_count)
            hypothesis.append(
                format_line(name, start + rng.uniform(-1, 1), duration * rng.uniform(0.3, 1.7), f"h{hyp_speaker}")
            )
        for kind, count in {"NOSCORE": 2, "LEXEME": 40}.items() if marks else ():
            reference += [
                format_line(name, rng.uniform(1, 120), rng.uniform(0.05, 1.5), kind=kind) for _ in range(count)
            ]
        for offset_seconds in rng.sample(range(1, 120, 4), 15) if nonlex else ():
            reference.append(format_line(name, offset_seconds + rng.random(), rng.uniform(0.05, 1.5), kind="NON-LEX"))
        uem += [
            f"{name} 1 {offset + rng.uniform(0, 9):.4f} {offset + rng.uniform(30, 40):.4f}\n" for offset in (0, 41, 82)
        ]
    return write_files(directory, ref=reference, hyp=hypothesis, uem=uem)


@needs_md_eval
@pytest.mark.parametrize("marks", [False, True], ids=["turns", "marks"])
@pytest.mark.parametrize("with_uem", [False, True], ids=["whole", "uem"])
@pytest.mark.parametrize("skip_overlap", [False, True], ids=["overlap", "skip"])
@pytest.mark.parametrize("collar", [0, 0.25])
def test_scores_match_md_eval_on_random_rttms(tmp_path, collar, skip_overlap, with_uem, marks):
    # md-eval is wrong where a NON-LEX zone ends exactly as another zone begins; the last tests here cover that.
    nonlex = marks and not (skip_overlap and collar == 0)
    reference, hypothesis, uem = write_random_set(
        tmp_path, f"{collar} {skip_overlap} {with_uem} {marks}", marks, nonlex
    )
    protocol = {"uem": uem if with_uem else None, "collar": collar, "skip_overlap": skip_overlap}
    scores = score(reference, hypothesis, **protocol)
    expected = run_md_eval(reference, hypothesis, **protocol)
    for name, tally in {**scores.recordings, "ALL": scores.overall}.items():
        assert {**tally.seconds, "der": tally.der} == pytest.approx(expected[name], abs=0.01), name


def test_score_ignores_the_channel_field(tmp_path):
    ref, hyp, uem = write_files(
        tmp_path, ref=format_line("m", 0, 10, "a"), hyp=format_line("m", 0, 9, "x", channel=0), uem="m A 5 10"
    )
    assert score(ref, hyp).overall.der == 10
    assert score(ref, hyp, uem=uem).overall.der == 20


def test_uem_id_with_a_dot_is_not_truncated(tmp_path):
    ref, hyp, uem = write_files(
        tmp_path,
        ref=[format_line("m.Mix", 0, 10, "a"), format_line("m", 0, 10, "a")],
        hyp=[format_line("m.Mix", 0, 5, "x"), format_line("m", 0, 5, "x")],
        uem="m.Mix 1 0 5\nm 1 5 10\n",
    )
    assert {name: tally.der for name, tally in score(ref, hyp, uem=uem).recordings.items()} == {"m": 100, "m.Mix": 0}


def test_uem_id_may_be_an_audio_path(tmp_path):
    ref, hyp, uem = write_files(
        tmp_path, ref=format_line("m", 0, 10, "a"), hyp=format_line("m", 0, 4, "x"), uem="audio/m.sph 1 0 5"
    )
    assert score(ref, hyp, uem=uem).overall.der == 20


def test_false_alarm_outside_the_reference_is_scored_without_a_uem(tmp_path):
    ref, hyp = write_files(tmp_path, ref=format_line("m", 5, 10, "a"), hyp=format_line("m", 3, 15, "x"))
    assert score(ref, hyp).overall.false_alarm == 50


def test_recording_only_in_the_hypothesis_is_false_alarm(tmp_path):
    ref, hyp = write_files(
        tmp_path, ref=format_line("m", 0, 10, "a"), hyp=[format_line("m", 0, 10, "x"), format_line("other", 0, 3, "x")]
    )
    assert score(ref, hyp).overall.false_alarm == 30


def test_der_is_undefined_if_collars_cover_the_reference(tmp_path):
    ref, hyp = write_files(tmp_path, ref=format_line("m", 1, 0.4, "a"), hyp=format_line("m", 1, 2, "x"))
    overall = score(ref, hyp, collar=0.25).overall
    assert (overall.der, overall.speech_error, overall.seconds["false"]) == (None, None, 1.35)


@pytest.mark.parametrize(("kind", "false_alarm"), [("NOSCORE", 90), ("NON-LEX", 80)])
def test_scoring_resumes_after_a_mark_that_follows_the_last_turn(tmp_path, kind, false_alarm):
    ref, hyp = write_files(
        tmp_path,
        ref=[format_line("m", 0, 10, "a"), format_line("m", 12, 1, kind=kind)],
        hyp=format_line("m", 0, 20, "x"),
    )
    assert score(ref, hyp, uem=[(0, 20)]).overall.false_alarm == false_alarm


def test_adjacent_nonlex_zones_are_both_excluded(tmp_path):
    marks = [format_line("m", 8.8, 1, kind="NON-LEX"), format_line("m", 10.3, 1, kind="NON-LEX")]
    ref, hyp = write_files(
        tmp_path,
        ref=[format_line("m", 0, 20, "a"), format_line("m", 10, 5, "b"), *marks],
        hyp=format_line("m", 0, 20, "x"),
    )
    assert score(ref, hyp).overall.seconds["speech"] == 16.5


def test_overlap_that_begins_where_a_nonlex_zone_ends_is_skipped(tmp_path):
    marks = [format_line("m", 8.8, 1, kind="NON-LEX"), format_line("m", 13, 1, kind="NON-LEX")]
    ref, hyp = write_files(
        tmp_path,
        ref=[format_line("m", 0, 20, "a"), format_line("m", 10, 5, "b"), *marks],
        hyp=format_line("m", 0, 20, "x"),
    )
    overall = score(ref, hyp, skip_overlap=True).overall
    assert (overall.der, overall.seconds["speaker"]) == (0, 13.3)
