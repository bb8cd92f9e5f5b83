#!/usr/bin/env python3
"""`diarkit sad`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.stages import sad

if __name__ == "__main__":
    script(sad)
