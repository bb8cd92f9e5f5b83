# shellcheck shell=bash disable=SC2034,SC2154 # run.sh and recipe.sh read and set some of these variables
# The options and stages that the corpus recipes share. Source it before utils/parse_options.sh.

stage=0
stop_stage=6
nj=1
cmd=${diarize_cmd:-}
dir=$PWD

corpus=
annotations=
allow_missing=false
sets=
conditions=
systems=
speech=
sad=
config=$PWD/conf/diarize.conf
model=
adapted= # where in $dir a recipe's stage 2 puts its fusion model
skip_overlap=false
tune=
search=false
report_audio=true

# usage STAGES [LINE...]: the help, around the recipe's own stages and options.
usage() {
  printf '%s\n' "usage: $0 --corpus DIR [options]" \
    "Stages: $1, 3 diarize, 4 table, 5 tune (with --tune or --search), 6 report." \
    "  --stage N  --stop-stage N  --nj N  --cmd LAUNCHER  --dir DIR  --annotations DIR  --allow-missing true" \
    "  --systems 'A B'|all  --sad NAME  --config FILE  --model FILE  --speech reference  --collar S  --skip-overlap true" \
    "  --tune 'CONF...'|DIR  --search true  --dev-set NAME  --eval-set NAME  --report-audio false" "${@:2}" "$PWD/README.md describes them."
}

# Name whatever is wrong or missing before any work.
check_options() {
  corpus=$(from "$caller" "$corpus")
  adapted=${adapted:+$dir/$adapted}
  [[ $stage -gt 1 || -n $corpus ]] || die "give the corpus's folder as --corpus DIR; see --help"
  if [[ $stage -le 1 && ! -d $corpus ]] && ! { ${download:-false} && [ "$stage" -le 0 ]; }; then
    die "--corpus: $corpus is not a folder${download:+; --download true fetches the corpus into it}"
  fi
  locate annotations config model
  [[ $collar =~ ^([0-9]+\.?[0-9]*|\.[0-9]+)$ ]] || die "--collar takes seconds, such as 0.25, not '$collar'"

  status=0
  tuning=$tune
  if $search; then tuning=true; fi
  more_sets=${tuning:+$dev_set $eval_set} # to prepare, whatever --sets says
  protocol=(--collar "$collar")
  if $skip_overlap; then protocol+=(--skip-overlap); fi
  run_opts=(--systems "$systems" --conditions "$conditions" --nj "$nj" --cmd "$cmd")
  run_opts+=(${config:+--config "$config"} ${speech:+--speech "$speech"} ${model:+--model "$model"})
  run_opts+=(${adapted:+--adapted "$adapted"} ${sad:+--sad "$sad"})
  local/run_corpus.py --check "$dir/data" "$dir/exp/results.jsonl" "${run_opts[@]}"
  if [ -n "$tuning" ]; then
    find_confs
    run_tuning --check
  fi
}

# --tune is a folder or a file, or else several, which may hold wildcards.
find_confs() {
  local word words path matches
  if [ -e "$(from "$caller" "$tune")" ]; then words=("$tune"); else read -rd '' -a words <<<"$tune" || true; fi
  confs=()
  if $search; then confs=(--search); fi
  [ -n "$tune" ] || return 0
  for word in "${words[@]}"; do
    path=$(from "$caller" "$word")
    if [ -d "$path" ]; then
      matches=("$path"/*.conf)
    elif [ -e "$path" ]; then
      matches=("$path")
    else
      mapfile -t matches < <({ (cd "$caller" && compgen -G "$word") || compgen -G "$word"; } | sort)
    fi
    for path in "${matches[@]:-$word}"; do
      confs+=("$(from "$caller" "$path")")
      [ -f "${confs[-1]}" ] || die "--tune: ${confs[-1]} does not exist"
    done
  done
}

# download_corpus NAME
download_corpus() {
  local/download_corpus.py "$1" "$corpus" --sets "$sets" --more-sets "$more_sets" --conditions "$conditions" \
    ${annotations:+--annotations "$annotations"} --mirror "$mirror"
}

# prepare_corpus NAME [OPTION...]
prepare_corpus() {
  local opts=(--sets "$sets" --more-sets "$more_sets" --conditions "$conditions" "${@:2}")
  if $allow_missing; then opts+=(--allow-missing); fi
  python3 "local/prepare_$1.py" "$corpus" "$dir/data" "${opts[@]}" ${annotations:+--annotations "$annotations"}
  rm -f "$dir"/exp/results.{txt,md,tex,csv,meetings.csv} # stage 4 makes them again, from the results that still hold
}

run_tuning() {
  local/tune.py "$dir/data" "$dir/exp/tune/results.jsonl" "${confs[@]}" --dev-set "$dev_set" --eval-set "$eval_set" \
    "${run_opts[@]}" "${protocol[@]}" "$@"
}

# Stages 3 to 6.
shared_stages() {
  if [[ -n $adapted && ! -f $adapted && $stage -ne 4 && $stop_stage -ge 3 ]]; then
    die "$adapted does not exist; run stage 2 first"
  fi

  if begin 3 "diarize"; then
    local/run_corpus.py "$dir/data" "$dir/exp/results.jsonl" --sets "$sets" "${run_opts[@]}" || partly $?
  fi

  if begin 4 "score"; then
    [ -f "$dir/exp/results.jsonl" ] || die "no results in $dir/exp; run stage 3 first"
    local/make_table.py "$dir/exp/results.jsonl" "${protocol[@]}" || status=$?
    echo "The turns are in $dir/exp/<set>_<condition>/<system>/rttm, and the table in $dir/exp/results.csv" >&2
  fi

  if [ -n "$tuning" ] && begin 5 "try each conf file on $dev_set, and score the best on $eval_set"; then
    run_tuning || partly $?
    local/make_table.py "$dir/exp/tune/results.jsonl" "${protocol[@]}" || status=$?
  fi

  # Tuning alone needs no stage 3, and then leaves nothing to report on.
  if [[ -f $dir/exp/results.jsonl || $stage -eq 6 ]] && begin 6 "write the reports"; then
    [ -f "$dir/exp/results.jsonl" ] || die "no results in $dir/exp; run stage 3 first"
    local opts=("${protocol[@]}" --nj "$nj")
    if ! $report_audio; then opts+=(--no-audio); fi
    local/make_reports.py "$dir/exp/results.jsonl" "$dir/exp/report" "${opts[@]}" || status=$?
  fi

  [ "$status" -eq 0 ] || die "something failed, as said above; the same command redoes only what is missing"
}
