#!/usr/bin/env bash
# The ICSI Meeting Corpus, with references from its MRT transcripts.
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
collar=0.25
dev_set="dev"
eval_set="eval"

help_message=$(usage "0 download (with --download true), 1 prepare" \
  "  --sets 'dev eval train'  --conditions 'SDM MDM MIX'  --download true  --mirror URL")
. utils/parse_options.sh
. local/recipe.sh "$@"
check_options

if $download && begin 0 "download"; then
  download_corpus icsi
fi

if begin 1 "prepare the data directories"; then
  prepare_corpus icsi
fi

shared_stages
