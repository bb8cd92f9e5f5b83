#!/usr/bin/env python3
"""`diarkit voiceprints`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.voiceprints import voiceprints

if __name__ == "__main__":
    script(voiceprints)
