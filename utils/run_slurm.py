#!/usr/bin/env python3
"""`diarkit-run-slurm`: a launcher for --cmd, in place of Kaldi's slurm.pl."""

from diarkit.parallel.launchers.slurm import main

if __name__ == "__main__":
    main()
