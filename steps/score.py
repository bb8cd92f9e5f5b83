#!/usr/bin/env python3
"""`diarkit score`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.score import score

if __name__ == "__main__":
    script(score)
