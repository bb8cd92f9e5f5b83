#!/usr/bin/env python3
"""`diarkit enrol`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.voiceprints import enrol

if __name__ == "__main__":
    script(enrol)
