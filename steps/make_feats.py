#!/usr/bin/env python3
"""`diarkit features`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.stages import features

if __name__ == "__main__":
    script(features)
