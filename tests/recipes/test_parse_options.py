import subprocess
from pathlib import Path

import pytest

PARSER = Path(__file__).parents[2] / "utils/parse_options.sh"
SCRIPT = 'set -eu; stop_stage=9 flag=false text=; . "$0"; printf "%s|" "$stop_stage" "$flag" "$text" "$@"'


def parse_options(*arguments, preamble="", cwd=None):
    return subprocess.run(
        ["bash", "-c", preamble + SCRIPT, PARSER, *arguments], capture_output=True, text=True, cwd=cwd
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "9|false||"),
        (["--stop-stage", "2", "--flag", "true", "a b", "--text"], "2|true||a b|--text|"),
        (["--text=a=b", "--", "--flag"], "9|false|a=b|--flag|"),
        (["--text", '--x "$(y)" %s'], '9|false|--x "$(y)" %s|'),
        (["--text", "a", "--text", ""], "9|false||"),
    ],
)
def test_options_set_variables(arguments, expected):
    assert parse_options(*arguments).stdout == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--other", "1"], "unknown option --other"),
        (["--a[0]", "1"], "unknown option --a[0]"),
        (["--text"], "--text needs a value"),
        (["--flag", "yes"], "--flag takes true or false"),
        (["--config", "absent"], "cannot read the config file absent"),
    ],
)
def test_invalid_options_are_rejected(arguments, message):
    process = parse_options(*arguments)
    assert process.returncode == 1 and message in process.stderr


def test_command_line_overrides_config_file(tmp_path):
    (tmp_path / "conf").write_text("stop_stage=1\ntext=file\n")
    assert parse_options("--stop-stage", "2", "--config", "conf", cwd=tmp_path).stdout == "2|false|file|"


def test_script_may_define_a_config_option():
    assert parse_options("--config", "absent", preamble="config=; ").returncode == 0


def test_help_prints_the_help_message():
    assert parse_options("--help", preamble="help_message=usage; ").stdout == "usage\n"
