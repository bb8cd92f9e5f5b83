#!/usr/bin/env python3
"""`diarkit-run-local`: a launcher for --cmd, in place of Kaldi's run.pl."""

from diarkit.parallel.launchers.local import main

if __name__ == "__main__":
    main()
