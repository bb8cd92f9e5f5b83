# shellcheck shell=bash
# How the stages run their jobs. Empty: on this machine, with joblib.
# Or a launcher with Kaldi's calling convention, such as "run.pl" or "slurm.pl --mem 2G" (set KALDI_ROOT).
# slurm.pl reads conf/slurm.conf, where a partition can be named.
export diarize_cmd=""
