import pickle

import kaldiio
import numpy as np
import pytest

from diarkit import InputError
from diarkit.formats.ark import read_matrix, write_ark

MATRIX = np.random.default_rng(0).normal(size=(30, 4)).astype("f")


def test_ark_round_trip_with_inclusive_ranges(tmp_path):
    offsets = write_ark(tmp_path / "a b.ark", [("é", MATRIX * 2), ("b", MATRIX)])
    entry = f"{tmp_path}/a b.ark:{offsets['b']}"
    np.testing.assert_array_equal(read_matrix(entry), MATRIX)
    np.testing.assert_array_equal(read_matrix(entry + "[3:5]"), MATRIX[3:6])
    np.testing.assert_array_equal(read_matrix(entry + "[:,1:2]"), MATRIX[:, 1:3])
    assert list(dict(kaldiio.load_ark(f"{tmp_path}/a b.ark"))) == ["é", "b"]


@pytest.mark.parametrize("save_options", [{"compression_method": 2}, {"text": True}])
def test_compressed_and_text_archives_are_read(tmp_path, save_options):
    kaldiio.save_ark(f"{tmp_path}/a.ark", {"u": MATRIX}, **save_options)
    np.testing.assert_allclose(read_matrix(f"{tmp_path}/a.ark:2"), MATRIX, atol=0.05)


@pytest.mark.parametrize("entry", ["touch {}/ran |", "| touch {}/ran"])
def test_scp_command_entry_is_rejected_unexecuted(tmp_path, entry):
    with pytest.raises(InputError, match=r"only wav\.scp may run commands"):
        read_matrix(entry.format(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_pickle_or_truncated_matrix_is_rejected(tmp_path):
    write_ark(tmp_path / "a.ark", [("u", MATRIX)])
    for content in (tmp_path / "a.ark").read_bytes()[:-8], b"u PKL" + pickle.dumps(MATRIX):
        (tmp_path / "a.ark").write_bytes(content)
        with pytest.raises(InputError, match="no whole Kaldi matrix"):
            read_matrix(f"{tmp_path}/a.ark:2")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[\n 0 0.5\n 1e-05 2 ]", [[0, 0.5], [1e-5, 2]]), ("[\n 1 2 ]", [[1, 2]]), ("[ 0 1 1 ]", [0, 1, 1]), ("[ ]", [])],
)
def test_kaldi_text_matrix_is_parsed(tmp_path, text, expected):
    (tmp_path / "a.ark").write_text(f"u  {text}\nv  [ 9 ]\n")
    np.testing.assert_array_equal(read_matrix(f"{tmp_path}/a.ark:2"), np.float32(expected), strict=True)


def test_truncated_vector_is_rejected(tmp_path):
    path = tmp_path / "a.ark"
    write_ark(path, [("u", MATRIX[:, 0])])
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="no whole Kaldi matrix"):
        read_matrix(f"{path}:2")


@pytest.mark.parametrize("invalid_range", ["[0:33]", "[5:2]", "[0:3,2:4]"])
def test_range_overrun_is_limited_as_in_kaldi(tmp_path, invalid_range):
    path = tmp_path / "a.ark"
    write_ark(path, [("u", MATRIX)])
    np.testing.assert_array_equal(read_matrix(f"{path}:2[0:32]"), MATRIX)
    with pytest.raises(InputError, match="does not lie in a matrix of 30 by 4"):
        read_matrix(f"{path}:2{invalid_range}")
