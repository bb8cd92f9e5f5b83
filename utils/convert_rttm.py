#!/usr/bin/env python3
"""`diarkit convert`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.transcripts import convert

if __name__ == "__main__":
    script(convert)
