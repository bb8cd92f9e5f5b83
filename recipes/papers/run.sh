#!/usr/bin/env bash
# Every system and experiment of the ICSI and LIA papers, with each finding checked on the data at hand.
# shellcheck disable=SC1091,SC2034,SC2154 # the sourced files read and set these variables
[ "${BASH##*/}" = bash ] || exec bash "$0" "$@" # for `sh run.sh`
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "$0")")"
[ -e path.sh ] || . ./relink.sh
. ./cmd.sh
. ./path.sh
. local/render_stage.sh # --voices, --patterns, --readers, --meetings, --seed, --minutes and --rendered

stage=0
stop_stage=3
nj=1
cmd=${diarize_cmd:-}
dir=$PWD

data=
sets=

only=
conf=$PWD/conf
dry_run=false

help_message="usage: $0 (--voices DIR --patterns DIR | --rendered DIR | --data DIR) [options]
Stages: 0 render, 1 prepare, 2 run the systems, 3 tables and verdicts.
  --stage N  --stop-stage N  --nj N  --cmd LAUNCHER  --dir DIR
  --seed N  --minutes M  --readers LIST  --meetings LIST  --sets 'A B'
  --only 'icsi-table-2 weights perfect-speech detectors purification selective icsi-everywhere
          lia-table-3 overlap selection delays'
  --conf DIR  --dry-run true
$PWD/README.md describes them."
. utils/parse_options.sh
. local/recipe.sh "$@"

check_render_options
locate data conf
[[ -z $rendered || -z $data ]] || die "give --data or rendered meetings, not both"
[[ $stage -gt 1 || -n $rendered$data ]] || die "no audio: give --voices and --patterns, --rendered or --data; see --help"
results=$dir/exp/papers.jsonl
status=0
opts=("$dir/data/papers" "$conf" "$results" --only "$only" --nj "$nj" --cmd "$cmd")
if [[ $stage -le 1 && $stop_stage -ge 2 ]]; then scripts/run_papers.py "${opts[@]}" --check; fi # before stage 1 drops results

render_stage

if begin 1 "prepare a data directory for each subdomain and condition"; then
  if [ -n "$rendered" ]; then
    data=$dir/data/rendered
    local/prepare_bench.py "$data" --rendered "$rendered"
  fi
  scripts/prepare_papers.py "$data" "$dir/data/papers" --sets "$sets"
  rm -f "$results" # its turns belong to the data as it was
fi

if begin 2 "run the systems"; then
  if $dry_run; then exec scripts/run_papers.py "${opts[@]}" --dry-run; fi
  scripts/run_papers.py "${opts[@]}" || partly $?
fi

if begin 3 "score, and check the findings"; then
  [ -f "$results" ] || die "no results in $dir/exp; run stage 2 first"
  scripts/check_papers.py "$dir/data/papers" "$results" --only "$only"
fi

[ "$status" -eq 0 ] || die "some runs failed, as said above, and have no figures; the same command redoes only those"
