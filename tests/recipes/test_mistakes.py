"""An invalid recipe command line loses no results, and gets an accurate error message."""

import shutil
import subprocess

import pytest
from outside import ROOT
from recipes.miniatures import make_reference_lines, write_miniature_audio, write_text_lines

RECIPE_NAMES = sorted(path.parent.name for path in ROOT.glob("recipes/*/run.sh"))
TABLES = [
    *(f"exp/{name}.{suffix}" for name in ("results", "tune/results", "papers") for suffix in ("jsonl", "txt", "csv")),
    "exp/results.meetings.csv",
]


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_recipe_starts_under_posix_sh(name, checkout):
    command = [shutil.which("dash") or "sh", checkout / f"recipes/{name}/run.sh", "--stage", "a b"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1 and "--stage and --stop-stage take whole numbers" in process.stderr


@pytest.fixture(scope="module")
def prepared(run_recipe, tmp_path_factory):
    """One directory for the corpus recipes, one for `bench` and one for `papers`, each after its stage 1."""
    root = tmp_path_factory.mktemp("prepared")
    for name in "dev", "eval":
        write_text_lines(
            write_miniature_audio(root / f"talks/{name}/{name}1.wav").with_suffix(".rttm"),
            *make_reference_lines(f"{name}1"),
        )
    write_miniature_audio(root / "rendered/conf_table_1/conf_table_1_d01.wav")
    write_text_lines(root / "rendered/conf_table_1.rttm", *make_reference_lines("conf_table_1"))
    write_text_lines(root / "rendered/conf_table_1.uem", "conf_table_1 1 0 8")
    run_recipe("custom", "--corpus", "talks", "--sets", "dev eval", "--dir", "corpus", "--stop-stage", 1, cwd=root)
    for name in "bench", "papers":
        run_recipe(name, "--rendered", "rendered", "--dir", name, "--stop-stage", 1, cwd=root)
    return root


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        *(
            (name, "--stage 3 --sets evl", "no set 'evl'")
            for name in ("ami", "custom", "icsi", "nist_rt", "voxconverse")
        ),
        ("custom", "--stage 3 --conditions MDN", "no condition 'MDN'"),
        ("custom", "--stage 5 --tune conf/tune --eval-set evl", "no set 'evl'"),
        ("custom", "--corpus talks --sets evl", "evl"),
        ("bench", "--stage 2 --sets evl", "no set 'evl'"),
        ("bench", "--rendered rendered --sets evl", "no set 'evl'"),
        ("bench", "--rendered rendered --systems icsy", "no system 'icsy'"),
        ("bench", "--rendered rendered --systems fusion --diarize-opts --min-speaker=3", "mean --min-speakers"),
        ("papers", "--rendered rendered --sets evl", "no set 'evl'"),
        ("papers", "--rendered rendered --only wieghts", "no table 'wieghts'"),
        ("papers", "--stage 2 --only wieghts", "no table 'wieghts'"),
    ],
)
def test_invalid_option_preserves_earlier_tables(run_recipe, prepared, name, arguments, message):
    directory = prepared / (name if name in ("bench", "papers") else "corpus")
    tables = [write_text_lines(directory / table, "earlier") for table in TABLES]
    stderr = run_recipe(name, "--dir", directory, *arguments.split(), cwd=prepared, status=1).stderr
    assert message in stderr.splitlines()[-1]
    assert [table.name for table in tables if not table.exists() or table.read_text() != "earlier\n"] == []


def test_demo_runs_the_system_in_its_conf_file(run_recipe, checkout, tmp_path):
    demo = shutil.copytree(checkout / "recipes/demo", tmp_path / "demo", ignore=shutil.ignore_patterns("data", "exp"))
    write_text_lines(demo / "data/demo/wav.scp", f"m {write_miniature_audio(tmp_path / 'm.wav')}")
    run_recipe(
        demo, "--stage", 2, "--stop-stage", 2, "--config", write_text_lines(tmp_path / "mine.conf", "--system=lia")
    )
    assert "--system=lia" in (demo / "exp/lia/beamform/settings.conf").read_text()


def test_slurm_conf_is_identical_in_all_recipes():
    contents = {(path.parent / "conf/slurm.conf").read_text() for path in ROOT.glob("recipes/*/cmd.sh")}
    assert len(contents) == 1
