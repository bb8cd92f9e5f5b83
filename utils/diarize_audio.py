#!/usr/bin/env python3
"""`diarkit run`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.run import run

if __name__ == "__main__":
    script(run)
