#!/usr/bin/env python3
"""`diarkit embed`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.stages import embed

if __name__ == "__main__":
    script(embed)
