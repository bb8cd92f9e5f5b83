import pytest

from diarkit.errors import InputError
from diarkit.formats.uem import format_uem_lines, read_uem


def parse_uem_text(tmp_path, text):
    (tmp_path / "uem").write_bytes(text.encode())
    return {name: entry.regions for name, entry in read_uem(tmp_path / "uem").items()}


def test_uem_regions_are_sorted_and_merged(tmp_path):
    text = "\ufeff;; comment\r\nm.1 1 20 30\r\n\r\nm.1\t0\t0\t10\r\nother 1 1 2\r\nm.1 1 5 12.5"
    assert parse_uem_text(tmp_path, text) == {"m.1": [(0, 12.5), (20, 30)], "other": [(1, 2)]}


@pytest.mark.parametrize("regions", [[], [(0.5, 2), (3, 4)]])
def test_uem_round_trips(tmp_path, regions):
    assert parse_uem_text(tmp_path, "\n".join(format_uem_lines("m", regions))) == {"m": regions}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m 1 0 1\nm 2 3", "uem:2: .*4 fields"),
        ("m 1 5 4", "uem:1: .*before its start"),
        ("m 1 0 1,5", "uem:1: .*offset"),
        ("# nothing\n", "uem: the UEM is empty"),
    ],
)
def test_invalid_uem_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_uem_text(tmp_path, text)
