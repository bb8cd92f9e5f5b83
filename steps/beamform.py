#!/usr/bin/env python3
"""`diarkit beamform`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.stages import beamform

if __name__ == "__main__":
    script(beamform)
