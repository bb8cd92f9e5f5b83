#!/usr/bin/env python3
"""usage: benchmarks/run.py accuracy|speed|scale|recordings|names|separation|live [--help] ...

Measure the figures of the manual.

  accuracy    DER, JER and speaker counts on labelled sets, with oracle rows: docs/benchmark.md
  speed       The time and memory of every command, beside its peers: docs/speed.md
  scale       Long meetings, many clips and many jobs: docs/speed.md and docs/clusters.md
  recordings  DER on tracks, separate recorders, audio formats and bad microphones: docs/recordings.md
  names       Voiceprints and linking: docs/names.md
  separation  SIR and SDR of the separated signals: docs/separation.md
  live        DER, CPU time, delay and memory on a stream: docs/live.md"""

import sys
from importlib import import_module
from pathlib import Path

from diarkit.cli import script

ROOT = Path(__file__).absolute().parents[1]

if __name__ == "__main__":
    name = sys.argv.pop(1) if sys.argv[1:] else ""
    if name not in ("accuracy", "speed", "scale", "recordings", "names", "separation", "live"):
        print(__doc__, file=sys.stdout if name == "--help" else sys.stderr)
        sys.exit(0 if name == "--help" else 2)
    sys.argv[0] += f" {name}"
    sys.path += [str(ROOT / "local"), str(ROOT / "recipes/bench/scripts")]  # the renderer and the command timer
    script(import_module(name).main)
