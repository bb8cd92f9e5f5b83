#!/usr/bin/env bash
# Remakes the models that ship in diarkit/data/.
# shellcheck disable=SC1091,SC2034 # the sourced files read these variables
[ "${BASH##*/}" = bash ] || exec bash "$0" "$@" # for `sh run.sh`
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "$0")")"
[ -e path.sh ] || . ./relink.sh
. ./path.sh

stage=0
stop_stage=8
nj=1
dir=$PWD

meetings=
dev=
people=
voices=
patterns=
noises=
long_voices=

corpora=
events=
music=
soundfont=

start=
embedding=adapt
embedding_model=
neural=true
share=1 # of the audio and of the steps; less makes a quick trial
plan=$PWD/conf/meetings
calibration_meetings=$PWD/conf/calibration_meetings

help_message="usage: $0 --meetings DATA --dev DATA --voices DIR --patterns DIR --noises DIR --long-voices DIR [options]
Stages: 0 mix, 1 sad.npz and ubm.npz, 2 gather voices and sounds, 3 the detector, 4 render, 5 the resegmenter,
6 the speaker embedding, 7 the calibration of voiceprints, 8 the constants.
  --corpora FILE  --events DIR  --music DIR  --soundfont FILE
  --people DATA  --start MODEL  --embedding adapt|scratch|keep  --embedding-model NAME  --neural false
  --stage N  --stop-stage N  --nj N  --dir DIR
  --share X  --plan FILE  --calibration-meetings FILE
$PWD/README.md describes them."
. utils/parse_options.sh
. local/recipe.sh "$@"

locate meetings dev people start voices patterns noises long_voices plan calibration_meetings corpora events music soundfont
[[ -n $meetings && -n $voices && -n $patterns && -n $noises ]] || die "give --meetings, --voices, --patterns and --noises; see --help"
[[ $stop_stage -lt 4 || -n $long_voices ]] || die "stages 4 to 8 need --long-voices; see --help"
[[ $stop_stage -lt 8 || -n $dev ]] || die "stage 8 needs --dev; see --help"
[[ $embedding =~ ^(adapt|scratch|keep)$ ]] || die "--embedding must be adapt, scratch or keep; got $embedding"
[[ $stop_stage -lt 3 ]] || python3 -c 'import torch, onnx' 2>/dev/null || die "stages 3 to 8 need torch and onnx: pip install torch onnx"
data=$dir/data exp=$dir/exp
mkdir -p "$exp"

hours() { awk -v n="$1" -v share="$share" 'BEGIN { print n * share }'; }
scaled() { awk -v n="$1" -v share="$share" 'BEGIN { print int(n * share + 0.999) }'; }

# mix NAME VOICES HOURS SEED [OPTION...]
mix() {
  scripts/make_mixtures.py "$dir/corpus/mix$4" "$data/$1" --voices "$2" --patterns "$patterns" --noises "$noises" \
    --hours "$(hours "$3")" --seed "$4" --nj "$nj" "${@:5}"
}

if begin 0 "mix one-channel meetings"; then
  mix mixtures "$voices" 2 0
  diarkit combine "$data/gmm" "$meetings" "$data/mixtures"
fi

if begin 1 "train the GMM speech detectors and the UBMs"; then
  diarkit train sad "$data/gmm" "$exp/sad.npz" --nj "$nj"
  diarkit train ubm "$data/gmm" "$exp/ubm.npz" --nj "$nj"
fi

if begin 2 "gather single voices, noises and music"; then
  scripts/make_music.py "$dir/corpus/midi" --pieces "$(scaled 250)" --nj "$nj" ${soundfont:+--soundfont "$soundfont"}
  scripts/make_synthetic_voices.py "$dir/corpus/synthetic" --voice-count "$(scaled 50)"
  scripts/prepare_voices.py "$data/voices" --readers "$voices" --readers "$dir/corpus/synthetic" ${corpora:+--corpora "$corpora"}
  # Chainsaws and rain are kept out, to test the networks on noises that these stages have not taught them.
  rm -rf "$dir/corpus/noises" && mkdir -p "$dir/corpus/noises"
  count=0 && while IFS= read -rd '' name; do
    [[ $name =~ /(chainsaw|rain)[./] ]] || ln -s "$noises/$name" "$dir/corpus/noises/$((count++))-${name##*/}"
  done < <(cd "$noises" && find -L . -type f ! -name '.*' -print0 | sort -z)
fi

# train_network DATA MODEL OPTION...: train on the meetings and the single voices, among the sounds.
train_network() {
  diarkit train fusion "$@" --voices "$data/voices" --noises "$dir/corpus/noises" \
    --music "$dir/corpus/midi" ${music:+--music "$music"} ${events:+--events "$events"} --nj "$nj"
}

if begin 3 "train the speech and overlap detector"; then
  train_network "$meetings" "$exp/detector.npz" --parts listener --from-scratch --steps "$(scaled 6500)" \
    ${start:+--start "$start"}
fi

# Each meeting takes its voices from one half, so that a design can be fitted on one and checked on the other.
if begin 4 "render meetings from the long voices"; then
  rm -rf "$dir"/corpus/half[01] && mkdir -p "$dir"/corpus/half{0,1}
  count=0 && for voice in "$long_voices"/*.opus; do ln -s "$voice" "$dir/corpus/half$((count++ % 2))/"; done
  rendered=()
  while read -ra row; do
    rendered+=("$dir/corpus/seed${row[0]}")
    local/make_meetings.py "${rendered[-1]}" --seed "${row[0]}" --voices "$dir/corpus/half${row[1]}" \
      --patterns "$patterns" --nj "$nj" "${row[@]:2}"
  done < <(grep '^[0-9]' "$plan")
  local/prepare_rendered.py "$data/rooms" "${rendered[@]}"
  for half in 0 1; do
    mix "short$half" "$dir/corpus/half$half" 0.3 "1$half" --style restless --seconds 40
    mix "orderly$half" "$dir/corpus/half$half" 0.75 "3$half" --style orderly --seconds 120
  done
  scripts/make_synthetic_voices.py "$dir/corpus/dialogues" --dialogues --voice-count "$(scaled 15)"
  diarkit prepare "$dir/corpus/dialogues" "$data/dialogues"
  simulated=("$data/rooms" "$data/dialogues" "$data"/{short,orderly}[01])
  diarkit combine "$data/scores" "$meetings" "${simulated[@]}"
  diarkit subset "$meetings" "$data/held_out" --meeting-list "$calibration_meetings"
  diarkit combine "$data/calibration" "$data/held_out" "${simulated[@]}"
fi

# With an embedding that has been trained on its meetings, the resegmenter would learn to overrule the detector.
if begin 5 "train the resegmenter"; then
  diarkit train fusion "$data/scores" "$exp/resegmenter.npz" --start "$exp/detector.npz" --parts scores \
    --from-scratch --steps "$(scaled 10000)" --nj "$nj"
fi

# A calibration that is fitted on people whom the embedding has been trained on is too confident.
if begin 6 "train the speaker embedding"; then
  diarkit subset "$meetings" "$data/embedding" --meeting-list "$calibration_meetings" --invert
  arguments=("$data/embedding" "$exp/embedding.npz" --parts embedding --start "$exp/resegmenter.npz")
  case $embedding in
    adapt) train_network "${arguments[@]}" --steps "$(scaled 3000)" ;;
    scratch) train_network "${arguments[@]}" --steps "$(scaled 15000)" --from-scratch ;;
    keep) cp "$exp/resegmenter.npz" "$exp/embedding.npz" ;;
  esac
fi

if begin 7 "calibrate voiceprints"; then
  if [ "$embedding" = keep ]; then
    cp "$exp/embedding.npz" "$exp/voiceprints.npz"
  else
    diarkit combine "$data/people" "$data/rooms" ${people:+"$people"}
    scripts/calibrate_voiceprints.py "$data/people" "$exp/embedding.npz" "$exp/voiceprints.npz" \
      ${embedding_model:+--embedding-model "$embedding_model"}
  fi
fi

if begin 8 "tune the constants"; then
  if $neural; then flag=--neural; else flag=--no-neural; fi
  scripts/tune_constants.py "$exp/voiceprints.npz" "$data/calibration" "$dev" "$exp" "$flag" \
    ${embedding_model:+--embedding-model "$embedding_model"}
fi
