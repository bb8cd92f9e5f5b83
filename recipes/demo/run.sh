#!/usr/bin/env bash
# Diarize a small synthetic meeting, stage by stage, and score the result. Needs no corpus.
# shellcheck disable=SC1091,SC2034 # the sourced files read these variables
[ "${BASH##*/}" = bash ] || exec bash "$0" "$@" # for `sh run.sh`
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "$0")")"
[ -e path.sh ] || . ./relink.sh
. ./cmd.sh
. ./path.sh

stage=0
stop_stage=7
system=
config=conf/diarize.conf
nj=1
cmd=${diarize_cmd:-}

help_message="usage: $0 [--stage N] [--stop-stage N] [--system NAME] [--config FILE] [--nj N] [--cmd LAUNCHER]
Stages: 0 render, 1 prepare, 2 beamform, 3 detect speech, 4 features, 5 diarize, 6 score, 7 report."
. utils/parse_options.sh
. local/recipe.sh "$@"

config=$(from "$caller" "$config")
[ -n "$system" ] || system=$(scripts/conf_system.py "$config")
exp=exp/$system
opts=(--system "$system" --config "$config" --nj "$nj" --cmd "$cmd")

if begin 0 "render a meeting"; then
  scripts/make_demo.py conf/dialogue.txt corpus
fi

if begin 1 "prepare a data directory"; then
  scripts/prepare_demo.py corpus data/demo
  utils/validate_data_dir.py data/demo >&2
fi

if begin 2 "beamform"; then
  steps/beamform.py "${opts[@]}" data/demo "$exp/beamform"
fi

if begin 3 "detect speech"; then
  steps/detect_speech.py "${opts[@]}" "$exp/beamform" "$exp/sad"
fi

if begin 4 "compute features"; then
  steps/make_feats.py "${opts[@]}" "$exp/sad" "$exp/features"
fi

if begin 5 "diarize"; then
  steps/diarize.py "${opts[@]}" "$exp/features" "$exp/diarize"
fi

if begin 6 "score"; then
  steps/score.py data/demo "$exp/diarize"
  echo "The audio is synthetic, so this score says nothing of real meetings. The turns are in $PWD/$exp/diarize/rttm"
fi

if begin 7 "write the report"; then
  steps/report.py data/demo "$exp/diarize" -o "$PWD/$exp/report.html" --note "synthetic voices in a simulated room"
fi
