#!/usr/bin/env bash
# Accuracy and CPU time of every system, on rendered meetings and real clips, beside any peers.
# shellcheck disable=SC1091,SC2034,SC2154 # the sourced files read and set these variables
[ "${BASH##*/}" = bash ] || exec bash "$0" "$@" # for `sh run.sh`
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "$0")")"
[ -e path.sh ] || . ./relink.sh
. ./path.sh
. local/render_stage.sh # --voices, --patterns, --readers, --meetings, --seed, --minutes and --rendered

stage=0
stop_stage=3
nj=1
dir=$PWD

real=

systems=
sets=
conditions=
speech=detect
config=
diarize_opts=
peers=
resume=false
repeats=3

collar=0
skip_overlap=false

help_message="usage: $0 (--voices DIR --patterns DIR | --rendered DIR) [--real DIR] [options]
Stages: 0 render, 1 prepare, 2 run and time, 3 table.
  --stage N  --stop-stage N  --nj N  --dir DIR
  --seed N  --minutes M  --readers LIST  --meetings LIST
  --systems 'A B'  --sets 'multi single real'  --conditions 'ADM MDM MSLA SDM mono'
  --speech 'detect reference'  --config FILE  --diarize-opts '--name value'
  --peers FILE  --resume true  --repeats N
  --collar S  --skip-overlap true
$PWD/README.md describes them."
. utils/parse_options.sh
. local/recipe.sh "$@"

check_render_options
locate real config peers
[[ $stage -gt 1 || -n $rendered$real ]] || die "no audio: give --voices and --patterns, --rendered or --real; see --help"
status=0
chosen=(--sets "$sets" --conditions "$conditions")
opts=("$dir/data" "$dir/exp" "${chosen[@]}" --systems "$systems" --speech "$speech" --diarize-opts "$diarize_opts")
opts+=(${config:+--config "$config"} ${peers:+--peers "$peers"} --repeats "$repeats" --nj "$nj")
if $resume; then opts+=(--resume); fi
if [[ $stage -le 1 && $stop_stage -ge 2 ]]; then scripts/run_systems.py "${opts[@]}" --check; fi # before the slow stages

render_stage

if begin 1 "prepare the data directories"; then
  local/prepare_bench.py "$dir/data" "${chosen[@]}" ${rendered:+--rendered "$rendered"} ${real:+--real "$real"}
fi

if begin 2 "run and time the systems"; then
  scripts/run_systems.py "${opts[@]}" || partly $?
  [ -s "$dir/exp/results.jsonl" ] || exit 1
fi

if begin 3 "score"; then
  [ -s "$dir/exp/results.jsonl" ] || die "no results in $dir/exp; run stage 2 first"
  opts=(--collar "$collar")
  if $skip_overlap; then opts+=(--skip-overlap); fi
  local/make_table.py "$dir/exp/results.jsonl" "${opts[@]}"
fi

[ "$status" -eq 0 ] || die "some commands failed, as said above, and have no rows; --resume true redoes only those"
