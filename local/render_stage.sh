# shellcheck shell=bash disable=SC2034,SC2154 # run.sh and recipe.sh read and set some of these variables
# The options and stage 0 of the recipes that render meetings. Source it before utils/parse_options.sh.

voices=
patterns=
readers=$PWD/local/lists/bench.readers
meetings=$PWD/local/lists/bench.meetings
seed=0
minutes=10
rendered=

check_render_options() {
  locate voices patterns readers meetings rendered
  if [ -n "$voices$patterns" ]; then
    [[ -n $voices && -n $patterns && -z $rendered ]] || die "give both --voices and --patterns, or else --rendered"
    rendered=$dir/corpus/seed$seed
  fi
}

render_stage() {
  if [ -n "$voices" ] && begin 0 "render the meetings"; then
    local/make_meetings.py "$rendered" --voices "$voices" --patterns "$patterns" --seed "$seed" --minutes "$minutes" \
      ${readers:+--readers "$readers"} ${meetings:+--meetings "$meetings"} --nj "$nj"
  fi
}
