#!/usr/bin/env python3
"""`diarkit attribute`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.transcripts import attribute

if __name__ == "__main__":
    script(attribute)
