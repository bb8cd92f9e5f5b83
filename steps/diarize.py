#!/usr/bin/env python3
"""`diarkit diarize`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.stages import diarize

if __name__ == "__main__":
    script(diarize)
