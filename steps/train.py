#!/usr/bin/env python3
"""`diarkit train`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.train import train

if __name__ == "__main__":
    script(train)
