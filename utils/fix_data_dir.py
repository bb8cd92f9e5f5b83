#!/usr/bin/env python3
"""`diarkit fix`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.data import fix

if __name__ == "__main__":
    script(fix)
