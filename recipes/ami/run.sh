#!/usr/bin/env bash
# The AMI Meeting Corpus, with the splits and references of BUT's diarization setup.
# shellcheck disable=SC1091,SC2034,SC2154 # the sourced files read and set these variables
[ "${BASH##*/}" = bash ] || exec bash "$0" "$@" # for `sh run.sh`
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "$0")")"
[ -e path.sh ] || . ./relink.sh
. ./cmd.sh
. ./path.sh
. local/corpus_stages.sh # the shared options, and stages 3 to 6

download=false
mirror=
train=false
train_condition=
train_parts=
train_steps=
collar=0
dev_set="dev"
eval_set="test"

help_message=$(usage "0 download (with --download true), 1 prepare, 2 train (with --train true)" \
  "  --sets 'dev test train'  --conditions 'SDM MDM MIX'" \
  "  --download true  --mirror URL" \
  "  --train true  --train-condition NAME  --train-parts all|listener|scores  --train-steps N")
. utils/parse_options.sh
. local/recipe.sh "$@"
if $train; then adapted=exp/train/fusion.npz; fi
check_options

adapt_fusion() {
  scripts/adapt_fusion.py "$dir/data" "$adapted" --condition "$train_condition" --conditions "$conditions" \
    --parts "$train_parts" --steps "$train_steps" --nj "$nj" ${config:+--config "$config"} ${model:+--model "$model"} "$@"
}

if $train; then
  more_sets+=" train"
  if [[ $stage -le 2 && $stop_stage -ge 2 ]]; then adapt_fusion --check; fi
elif [ -n "$train_condition$train_parts$train_steps" ]; then
  die "--train-condition, --train-parts and --train-steps need --train true"
fi

if $download && begin 0 "download"; then
  download_corpus ami
fi

if begin 1 "prepare the data directories"; then
  prepare_corpus ami
fi

if $train && begin 2 "adapt fusion's networks to the train set"; then
  adapt_fusion # diarkit train fusion; the stages below then run fusion with this model too, as fusion+adapted
fi

shared_stages
