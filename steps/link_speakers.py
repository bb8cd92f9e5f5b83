#!/usr/bin/env python3
"""`diarkit link`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.voiceprints import link

if __name__ == "__main__":
    script(link)
