#!/usr/bin/env bash
# A folder of your own recordings, with or without references; or, with --prepare, a corpus that you have added.
# shellcheck disable=SC1091,SC2034,SC2154 # the sourced files read and set these variables
[ "${BASH##*/}" = bash ] || exec bash "$0" "$@" # for `sh run.sh`
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "$0")")"
[ -e path.sh ] || . ./relink.sh
. ./cmd.sh
. ./path.sh
. local/corpus_stages.sh # the shared options, and stages 3 to 6

layout=
audio=
prepare=custom
collar=0
dev_set="dev"
eval_set="eval"

help_message=$(usage "1 prepare" \
  "  --sets 'SUBFOLDER...'  --conditions 'recorded SDM'  --layout files|mics|tracks  --audio real|simulated" \
  "  --prepare NAME")
. utils/parse_options.sh
. local/recipe.sh "$@"
[ -f "local/prepare_$prepare.py" ] || die "--prepare: there is no $PWD/local/prepare_$prepare.py"
check_options

if begin 1 "prepare the data directories"; then
  prepare_corpus "$prepare" ${layout:+--layout "$layout"} ${audio:+--audio "$audio"}
fi

shared_stages
