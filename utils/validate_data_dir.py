#!/usr/bin/env python3
"""`diarkit validate`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.data import validate

if __name__ == "__main__":
    script(validate)
