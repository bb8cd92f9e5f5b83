#!/usr/bin/env python3
"""`diarkit split`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.data import split

if __name__ == "__main__":
    script(split)
