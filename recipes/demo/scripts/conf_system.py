#!/usr/bin/env python3
"""Print the system that a conf file selects, for a recipe that names its directories after it."""

from pathlib import Path

from diarkit.cli import script
from diarkit.config import SystemSettings
from diarkit.formats.conf import read_conf


def main(config: Path) -> None:
    """Print the system that CONFIG names, or else the default."""
    print(read_conf(config).get("system", SystemSettings.system))


if __name__ == "__main__":
    script(main)
