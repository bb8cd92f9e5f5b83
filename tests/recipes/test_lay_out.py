import os
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from outside import ROOT
from signals import synthesize_meeting, write_audio_file

from diarkit.api import recipe
from diarkit.errors import OutputError

RECIPE_NAMES = sorted(path.parent.name for path in ROOT.glob("recipes/*/run.sh"))


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_laid_out_recipe_is_complete_with_valid_links(name, tmp_path):
    recipe.copy_recipe(name, tmp_path)
    source = ROOT / "recipes" / name
    for relative_path in "run.sh", "path.sh", "utils/parse_options.sh", "steps/diarize.py", "local/lists/bench.readers":
        assert (tmp_path / relative_path).read_bytes() == (source / relative_path).read_bytes()
        assert os.access(tmp_path / relative_path, os.X_OK) == os.access(source / relative_path, os.X_OK)
    recipe_files = [*source.glob("conf/**/*"), *source.glob("scripts/**/*.py")]
    assert all((tmp_path / path.relative_to(source)).exists() for path in recipe_files)
    for script in re.findall(r"\b(?:local|scripts)/\w+\.py", (tmp_path / "run.sh").read_text()):
        assert os.access(tmp_path / script, os.X_OK)
    assert not [path for path in tmp_path.rglob("*") if path.is_symlink() or path.name in ("__pycache__", "exp")]
    for page in tmp_path.rglob("*.md"):
        links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
        assert links and all((page.parent / unquote(link)).exists() for link in links)
        assert f"recipes/{name}/run.sh" not in page.read_text()


def test_custom_recipe_has_at_most_30_local_scripts(tmp_path):
    recipe.copy_recipe("custom", tmp_path)
    assert 0 < len(list(tmp_path.glob("local/**/*.py"))) <= 30


def test_moved_recipe_uses_the_original_interpreter(cli, tmp_path):
    write_audio_file(tmp_path / "mine/talk.wav", synthesize_meeting()[0])
    (tmp_path / "other").mkdir()
    for program in "python3", "diarkit":
        (tmp_path / "other" / program).write_text("#!/bin/sh\nexit 9\n")
        (tmp_path / "other" / program).chmod(0o755)
    assert "run.sh' --help" in cli("recipe", "custom", "a/my recipe", cwd=tmp_path).stderr
    directory = (tmp_path / "a/my recipe").rename(tmp_path / "it's moved")
    command = [directory / "run.sh", "--corpus", "mine", "--stop-stage", "1"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": f"{tmp_path}/other:{os.defpath}"}, check=True)
    assert (directory / "data/all_recorded/wav.scp").read_text().startswith("talk ")


@pytest.mark.parametrize(
    ("name", "directory", "message"),
    [
        ("../steps", "new", f"choose from: {' '.join(RECIPE_NAMES)}"),
        ("demo", ".", "is not an empty folder"),
        ("demo", "run.sh", "is not an empty folder"),
        ("demo", "run.sh/below", "cannot write run.sh/below"),
        ("demo", "12:30", "cannot go on PATH"),
    ],
)
def test_rejected_arguments_change_no_files(cli, tmp_path, name, directory, message):
    (tmp_path / "run.sh").write_text("mine")
    assert message in cli("recipe", name, directory, status=1, cwd=tmp_path).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"run.sh": "mine"}


def test_full_disk_leaves_the_directory_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", lambda *_: os.write(full_descriptor, b"x"))
    with Path("/dev/full").open("wb") as file, pytest.raises(OutputError, match="No space left"):
        full_descriptor = file.fileno()
        recipe.copy_recipe("demo", tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_an_uninstalled_extra_is_reported(monkeypatch):
    monkeypatch.setattr(recipe, "find_spec", lambda module: module == "torch")
    assert [recipe.find_missing_extra(name) for name in ("demo", "models", "custom")] == ["demo", None, None]
