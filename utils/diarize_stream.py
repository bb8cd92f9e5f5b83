#!/usr/bin/env python3
"""`diarkit live`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.live import live

if __name__ == "__main__":
    script(live)
