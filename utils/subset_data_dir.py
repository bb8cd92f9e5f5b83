#!/usr/bin/env python3
"""`diarkit subset`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.data import subset

if __name__ == "__main__":
    script(subset)
