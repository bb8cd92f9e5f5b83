#!/usr/bin/env python3
"""`diarkit prepare`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.data import prepare

if __name__ == "__main__":
    script(prepare)
