"""Run the manual's examples, and check its links and code references."""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from examples import apply_diff, check_output, parse_examples, split_commands, write_file
from outside import ROOT
from recipes.miniatures import (
    copy_recipes,
    get_miniature_samples,
    make_reference_lines,
    write_miniature_audio,
    write_text_lines,
)
from signals import synthesize_meeting as synthetic
from signals import write_audio_file, write_tables

import diarkit
from diarkit.config import Settings
from diarkit.formats.conf import read_conf
from diarkit.formats.model_file import BUILTIN_MODEL_DIRECTORY
from diarkit.formats.rttm import format_rttm_lines

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", *MANUAL, *sorted(ROOT.glob("recipes/*/README.md")), ROOT / "local/README.md"]
SKIPPED_EXAMPLES = [(page, example) for page in PAGES for example in parse_examples(page) if example.skip_reason]
RUNNABLE_PAGES = [page for page in PAGES if any(not example.skip_reason for example in parse_examples(page))]


def get_page_id(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Create the working and home directory, with the examples' input files. Most recordings last 8 s."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)  # for a copy of the package
    copy_recipes(tmp_path)
    for name in "talk.wav", "meeting.wav", "my.wav", "a.wav", "b.flac", "audio/a.wav", "recordings/a.wav":
        write_miniature_audio(tmp_path / name)
    write_audio_file(tmp_path / "talk.mp3", get_miniature_samples().T, subtype="MPEG_LAYER_III")
    for mic, name in enumerate(["d01", "d02", "d03", "Ann", "Bob"]):
        for directory in ".", "meetings/m1", "Zoom/m1":
            write_miniature_audio(tmp_path / directory / f"{name}.wav", mic)
    for name, meeting in ("talk", "talk"), ("truth", "talk"), ("reference", "meeting"):
        write_text_lines(tmp_path / f"{name}.rttm", *make_reference_lines(meeting))
    for name in "dev", "eval":
        write_text_lines(tmp_path / f"clinic/{name}/{name}1.rttm", *make_reference_lines(f"{name}1"))
        write_text_lines(
            write_miniature_audio(tmp_path / f"talks/{name}/{name}1.wav").with_suffix(".rttm"),
            *make_reference_lines(f"{name}1"),
        )
        for mic, side in enumerate(["left", "right"]):
            write_miniature_audio(tmp_path / f"clinic/audio/{name}1_{side}.wav", mic)
    weekly_audio, weekly_turns = synthetic(pattern=(("ann", 4), ("bob", 4)))
    for name in "week1", "week2":
        write_audio_file(tmp_path / f"{name}.wav", weekly_audio)
    write_text_lines(tmp_path / "week1.named.rttm", *format_rttm_lines("week1", weekly_turns))
    write_audio_file(tmp_path / "ann.wav", synthetic(pattern=(("ann", 5),))[0])
    write_text_lines(tmp_path / "talk.uem", "talk 1 0 8")
    for name in "talk", "meeting":
        write_text_lines(
            tmp_path / f"{name}.json", json.dumps({"segments": [{"start": 1, "end": 3, "text": "Hello."}]})
        )
    write_text_lines(tmp_path / "decode/ctm", "m0 1 1.0 0.5 hello")
    write_text_lines(tmp_path / "dev.txt", "m0")
    keys = [f"m{number}" for number in range(9)]
    write_tables(
        tmp_path / "data/all",
        wav=[f"{key} {tmp_path}/talk.wav" for key in keys],
        rttm=[line for key in keys for line in make_reference_lines(key)],
        meeting2subdomain=[f"{key} conference" for key in keys],
    )
    (tmp_path / ".venv").symlink_to(sys.prefix)
    shutil.copy(BUILTIN_MODEL_DIRECTORY / "fusion.npz", tmp_path)
    return tmp_path


def make_inputs(page, cli):
    """Create the slow inputs that `page` reads."""
    text = page.read_text()
    if "/dev" in text:
        cli("subset", "data/all", "data/dev", "--meeting-list", "dev.txt")
    if "data/train" in text:
        cli("subset", "data/all", "data/train", "--meeting-list", "dev.txt", "--invert")
    if re.search(r"diarkit (report|attribute|convert) .*exp/dev", text):
        diarkit.run_stage("diarize", "data/dev", "exp/dev", system="icsi")
    if re.search(r"^(#|---) diarkit/", text, re.MULTILINE):
        shutil.copytree(ROOT / "diarkit", "diarkit")


def run_examples(page, cli):
    make_inputs(page, cli)
    for kind, text, _ in (example for example in parse_examples(page) if not example.skip_reason):
        if kind == "sh":
            process = subprocess.run(["bash", "-eo", "pipefail", "-c", text], capture_output=True, text=True)
            assert process.returncode == 0, f"{text}\n{process.stderr}"
            check_output(text, process.stdout)
        elif kind == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stdout:
                exec(compile(text, get_page_id(page), "exec"), {})
            check_output(text, stdout.getvalue())
        elif kind == "diff":
            apply_diff(text)
        elif (path := write_file(text)).suffix == ".conf":
            Settings.from_options(read_conf(path))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in RUNNABLE_PAGES if page.name != "extending.md"], ids=get_page_id)
def test_examples_run_and_print_expected_output(page, working_directory, cli):
    run_examples(page, cli)


@pytest.mark.parametrize("stdout", ["", "SPEAKER my 1 nan 2.0 <NA> <NA> spk01 <NA> <NA>\nOVERALL  -  -\n"])
@pytest.mark.parametrize("text", ["diarkit run my.wav", "diarkit score a b", "print(diarkit.to_rttm(turns, 'my'))"])
def test_check_output_rejects_empty_or_malformed_stdout(text, stdout):
    with pytest.raises(AssertionError):
        check_output(text, stdout)


@pytest.mark.slow
def test_extending_page_adds_detector_system_stage_and_corpus(working_directory, cli):
    page = ROOT / "docs/extending.md"
    changes = [line for kind, text, _ in parse_examples(page) if kind == "diff" for line in text.splitlines()[1:]]
    assert [line[0] for line in changes if line[0] != " "] == ["+"] * 7
    run_examples(page, cli)
    assert diarkit.score("talk.rttm", "flatness.rttm").overall.speech_error < 10
    assert diarkit.score("data/dev", "exp/ward").overall.der < 25
    assert {path.parts[2] for path in Path().glob("work/exp/*/ward/rttm")} == {"dev_SDM", "eval_SDM"}
    assert Path("work/exp/results.csv").exists()
    meeting_id, density = Path("exp/density/reco2density").read_text().split()
    assert meeting_id == "m0" and 0.3 < float(density) <= 1


@cache
def get_help(*command):
    env = os.environ | {"COLUMNS": "300", "TERM": "dumb"}
    option = "--help-all" if command == ("diarkit", "run") else "--help"
    return subprocess.run([*command, option], capture_output=True, text=True, check=True, env=env).stdout


def resolve_command(page, program, arguments):
    """Return the command whose --help lists the options of `program`, or [] for an external program."""
    if Path(program).name == "diarkit":
        return ["diarkit", *(word for word in arguments[:1] if not word.startswith("-"))]
    if program == "python" and re.fullmatch(r"tests/\w+\.py", arguments[0]):
        return [sys.executable, ROOT / arguments[0]]
    if program == "benchmarks/run.py":
        return [ROOT / program, arguments[0]]
    if re.fullmatch(r"recipes/\w+/run\.sh|(local|steps|utils)/[\w/]+\.py", program):
        return [ROOT / program]
    return [page.parent / program] if program.endswith("/run.sh") and page.parts[-3] == "recipes" else []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "example"),
    SKIPPED_EXAMPLES,
    ids=[f"{get_page_id(page)}: {example.text[:40]}" for page, example in SKIPPED_EXAMPLES],
)
def test_skipped_example_uses_existing_commands_and_options(page, example):
    if example.kind == "python":
        compile(example.text, get_page_id(page), "exec")
    for program, *arguments in split_commands(example.text) if example.kind == "sh" else ():
        if command := resolve_command(page, program, arguments):
            known_options = {"--help", *re.findall(r"(?<![\w-])--?[a-z][\w-]*", get_help(*command))}
            assert {word.partition("=")[0] for word in arguments if re.match(r"--?[a-z]\S*$", word)} <= known_options
    pytest.skip(f"an example is checked but not run, since it {example.skip_reason}")


def read_prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def get_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve_to_existing_files_and_anchors(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in get_anchors(target)


def test_architecture_page_lists_every_package_and_only_existing_code():
    text = (ROOT / "docs/architecture.md").read_text()
    package = ROOT / "diarkit"
    assert all(f"`{init.parent.name}/`" in text for init in package.glob("*/__init__.py"))
    references = re.findall(r"`([\w/]+\.py)(?::(\w+))?`", text)
    assert len(references) > 20
    for file, name in references:
        assert re.search(rf"^(def|class) {name}\b" if name else "", (package / file).read_text(), re.MULTILINE)


def test_papers_page_references_existing_functions_and_tests():
    references = re.findall(r"`(\w+/\w+\.py):(\w+)`", (ROOT / "docs/papers.md").read_text())
    assert len(references) > 60
    for file, name in references:
        assert f"def {name}(" in (ROOT / ("tests" if name.startswith("test_") else "diarkit") / file).read_text()
