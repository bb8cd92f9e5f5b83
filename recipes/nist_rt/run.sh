#!/usr/bin/env bash
# NIST's Rich Transcription meetings, RT'04s to RT'07, or a list of your own.
# shellcheck disable=SC1091,SC2034,SC2154 # the sourced files read and set these variables
[ "${BASH##*/}" = bash ] || exec bash "$0" "$@" # for `sh run.sh`
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "$0")")"
[ -e path.sh ] || . ./relink.sh
. ./cmd.sh
. ./path.sh
. local/corpus_stages.sh # the shared options, and stages 3 to 6

meetings=
sdm_list=
collar=0.25
dev_set="rt06s"
eval_set="rt07"

help_message=$(usage "1 prepare" \
  "  --sets 'dev04s rt04s rt05s rt06s rt07'  --conditions 'SDM MDM MSLA ADM'" \
  "  --meetings LIST  --sdm-list LIST")
. utils/parse_options.sh
. local/recipe.sh "$@"
locate meetings sdm_list
check_options

if begin 1 "prepare the data directories"; then
  prepare_corpus nist_rt ${meetings:+--meetings "$meetings"} ${sdm_list:+--sdm-list "$sdm_list"}
fi

shared_stages
