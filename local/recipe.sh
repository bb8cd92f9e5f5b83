# shellcheck shell=bash
# What every run.sh shares. Source it after utils/parse_options.sh, with the arguments that are left over.

die() {
  echo "$0: $1" >&2
  exit 1
}

# begin N TITLE: true if stage N lies between --stage and --stop-stage.
begin() {
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] && echo "== Stage $1: $2" >&2
}

# partly STATUS: go on if a script wrote its results though some runs failed; stop if it was refused.
partly() {
  [ "$1" -eq 3 ] || exit "$1"
  # shellcheck disable=SC2034 # run.sh reads it
  status=1
}

# from DIR PATH: the absolute path of something that the user named while in DIR, or else of the recipe's own.
from() {
  if [[ -z $2 || $2 == /* ]]; then
    echo "$2"
  elif [[ -e $2 && ! -e $1/$2 ]]; then
    echo "$PWD/$2"
  else
    echo "$1/$2"
  fi
}

# locate NAME...: make these options' paths absolute, as seen from $caller. Each must exist, or be empty.
locate() {
  local name
  for name in "$@"; do
    printf -v "$name" %s "$(from "${caller:?}" "${!name}")"
    [[ -z ${!name} || -e ${!name} ]] || die "--${name//_/-}: ${!name} does not exist"
  done
}

export DIARKIT_PATH=${caller:?}${DIARKIT_PATH:+:$DIARKIT_PATH} # where the module of a module:function may lie
[[ ${dir:=$PWD} == /* ]] || dir=$caller/$dir
[ $# -eq 0 ] || die "unexpected argument '$1'; see --help"
[[ ${stage:=0} =~ ^-?[0-9]+$ && ${stop_stage:=100} =~ ^[0-9]+$ ]] || die "--stage and --stop-stage take whole numbers"
[[ ${nj:=1} =~ ^[1-9][0-9]*$ ]] || die "--nj takes a whole number from 1 up, not '$nj'"
python3 -c 'import diarkit' 2>/dev/null ||
  die "diarkit is not installed; put it on PATH, or in its checkout run: python3 -m venv .venv && .venv/bin/pip install -e '.[demo]'"
