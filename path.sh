# shellcheck shell=bash
# Sourced by every recipe, and by Kaldi's queue.pl and slurm.pl on the compute nodes.
DIARKIT_ROOT=$(dirname "$(realpath "${BASH_SOURCE[0]:-$0}")")
export DIARKIT_ROOT

# The Python that ran `diarkit recipe`, while it lasts. Or the checkout's own, unless another that has diarkit is active.
if "$DIARKIT_ROOT/bin/python3" -c '' 2>/dev/null; then
  PATH=$DIARKIT_ROOT/bin:$PATH
elif ! command -v diarkit >/dev/null && [ -x "$DIARKIT_ROOT/.venv/bin/diarkit" ]; then
  PATH=$DIARKIT_ROOT/.venv/bin:$PATH
fi
# The scripts start with `env python3`, which must be the one that has diarkit, as it is not after `pipx install`.
if _bin=$(command -v diarkit) && _bin=$(dirname "$(realpath "$_bin")") && [ -x "$_bin/python3" ]; then
  [ "$(command -v python3)" = "$_bin/python3" ] || PATH=$_bin:$PATH
fi
unset _bin
PATH=$PWD/utils:$PATH
export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$PWD/local # for the scripts in a recipe's own scripts/

if [ -n "${KALDI_ROOT:-}" ]; then
  PATH=$PATH:$KALDI_ROOT/egs/wsj/s5/utils/parallel:$KALDI_ROOT/src/featbin:$KALDI_ROOT/src/ivectorbin
  PATH=$PATH:$KALDI_ROOT/src/bin:$KALDI_ROOT/tools/sph2pipe
fi
export PATH
export LC_ALL=C
export PYTHONUTF8=1
