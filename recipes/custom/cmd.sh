# shellcheck shell=bash
# How the stages run their jobs. Empty: on this machine, with joblib.
# Or a launcher with Kaldi's calling convention: "utils/run_local.py" or "utils/run_slurm.py --mem 2G",
# or Kaldi's own "run.pl", "queue.pl" or "slurm.pl --mem 2G" (set KALDI_ROOT).
# slurm.pl reads conf/slurm.conf, where a partition can be named.
export diarize_cmd=""
