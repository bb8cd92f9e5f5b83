#!/usr/bin/env python3
"""`diarkit combine`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.data import combine

if __name__ == "__main__":
    script(combine)
