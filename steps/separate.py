#!/usr/bin/env python3
"""`diarkit separate`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.separate import separate

if __name__ == "__main__":
    script(separate)
