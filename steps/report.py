#!/usr/bin/env python3
"""`diarkit report`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.report import report

if __name__ == "__main__":
    script(report)
