#!/usr/bin/env python3
"""`diarkit utterances`, under a name that Kaldi's users expect."""

from diarkit.cli import script
from diarkit.cli.transcripts import utterances

if __name__ == "__main__":
    script(utterances)
