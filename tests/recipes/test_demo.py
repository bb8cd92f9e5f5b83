import diarkit


def test_demo_scores_and_reuses_its_outputs_on_rerun(run_recipe, checkout):
    demo = checkout / "recipes/demo"
    first = run_recipe("demo")
    assert all(fragment in first.stdout for fragment in ("DER", "collar 0 s", "overlap scored", "synthetic"))
    assert diarkit.score(demo / "data/demo", demo / "exp/fusion/diarize").overall.der < 15
    assert "synthetic voices" in (demo / "exp/fusion/report.html").read_text()

    outputs = [demo / "corpus/demo.rttm", *(demo / "exp/fusion/beamform").rglob("*.wav")]
    mtimes = [file.stat().st_mtime_ns for file in outputs]
    second = run_recipe("demo", "--stop-stage", 2, cwd=demo)
    assert "Stage 2" in second.stderr and "Stage 3" not in second.stderr
    assert [file.stat().st_mtime_ns for file in outputs] == mtimes
    assert run_recipe("demo", "--stage", 6, "--stop-stage", 6).stdout == first.stdout


def test_invalid_options_are_rejected_before_any_stage(run_recipe):
    for arguments, message in (["--stage", "two"], "whole numbers"), (["extra"], "unexpected argument"):
        stderr = run_recipe("demo", *arguments, status=1).stderr
        assert message in stderr and "Stage" not in stderr
