import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def test_voices_are_trimmed_normalized_and_reused(run_script, librispeech, tmp_path):
    arguments = librispeech, tmp_path / "voices", "--readers", tmp_path / "readers"
    run_script("make_voices.py", *arguments)
    voice, rate = soundfile.read(tmp_path / "voices/19.opus")
    assert 3 < len(voice) / rate < 3.6 and voice.std() == pytest.approx(0.04, rel=0.3)
    (tmp_path / "voices/103.opus").unlink()
    assert "1 voices made, 1 kept" in run_script("make_voices.py", *arguments).stderr


def test_voices_equal_those_of_the_original_script(run_script, original_renderer, librispeech, tmp_path):
    readers = [librispeech / "train-clean-100" / reader for reader in ("19", "103")]
    subprocess.run([sys.executable, original_renderer / "make_voices.py", tmp_path / "theirs", *readers], check=True)
    run_script("make_voices.py", librispeech, tmp_path / "ours", "--readers", tmp_path / "readers")
    for name in "19.opus", "103.opus":
        assert np.array_equal(*(soundfile.read(tmp_path / side / name)[0] for side in ("ours", "theirs")))


def test_missing_reader_is_rejected_without_output(run_script, librispeech, tmp_path):
    (tmp_path / "readers").write_text("19\n20\n")
    process = run_script(
        "make_voices.py", librispeech, tmp_path / "voices", "--readers", tmp_path / "readers", status=1
    )
    assert "readers:2: reader 20 is not in" in process.stderr and not (tmp_path / "voices").exists()
