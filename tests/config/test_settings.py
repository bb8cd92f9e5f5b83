import math

import pytest

from diarkit import SettingsError
from diarkit.config import FIELDS, GROUPS, Bounds, Settings
from diarkit.formats.conf import combine_options, format_conf_lines, read_conf


def test_setting_names_are_unique_across_groups():
    assert len(FIELDS) == sum(len(vars(kind())) for kind in GROUPS.values())


def test_settings_round_trip_through_a_conf_file(tmp_path):
    settings = Settings.from_options({"purify": False, "weights": "snr", "max_speakers": 3, "purify_threshold": -7.5})
    (tmp_path / "x.conf").write_text("\n".join(format_conf_lines(settings.get_options(GROUPS))))
    assert Settings.from_options(read_conf(tmp_path / "x.conf")) == settings


def test_conf_file_with_bom_and_crlf_is_overridden_by_the_command_line(tmp_path):
    (tmp_path / "x.conf").write_bytes(b"\xef\xbb\xbf# why\r\n\r\n--gaussians=3 # few\r\n\t--purify\r\n--num_ceps=12")
    options = combine_options(tmp_path / "x.conf", {"system": "icsi", "gaussians": 4, "num_ceps": None})
    assert options == {"system": "icsi", "gaussians": 4, "purify": True, "num_ceps": 12}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--gausians=3", "did you mean --gaussians"),
        ("--gaussians=2.5", "whole number from 1 to 256"),
        ("--min-duration=nan", "takes a number"),
        ("--purify=maybe", "true or false"),
        ("--weights=best", "one of equal, snr"),
        ("gaussians 3", "expected --name=value"),
    ],
)
def test_invalid_conf_line_is_reported_with_its_line_number(tmp_path, line, message):
    (tmp_path / "x.conf").write_text(f"# first\n{line}\n")
    with pytest.raises(SettingsError, match=f"x.conf:2: .*{message}"):
        read_conf(tmp_path / "x.conf")


@pytest.mark.parametrize(
    ("options", "table_count", "expected"),
    [
        ({}, None, (1, math.inf)),
        ({}, 3, (3, 3)),
        ({"num_speakers": 2}, 3, (2, 2)),
        ({"max_speakers": 2}, 3, (2, 2)),
        ({"min_speakers": 2, "max_speakers": 5}, None, (2, 5)),
    ],
)
def test_speaker_bounds_combine_options_and_table_count(options, table_count, expected):
    assert Settings.from_options(options).speakers.get_bounds(table_count) == Bounds(*expected)


@pytest.mark.parametrize(
    "options", [{"min_speakers": 3, "max_speakers": 2}, {"num_speakers": 0}, {"num_ceps": 50}, {"high_freq": 10}]
)
def test_inconsistent_settings_are_rejected(options):
    with pytest.raises(SettingsError):
        Settings.from_options(options)
