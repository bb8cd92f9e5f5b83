# shellcheck shell=bash
# Options as Kaldi's scripts take them. Set the defaults, then source this file:
#
#   stage=0 keep_going=false help_message="usage: ..."
#   . utils/parse_options.sh
#
# `--stage 2 --keep-going true` (or `--stage=2`) then sets the variables, and "$@" keeps what follows the options.
# Only a variable that is already set is an option, and one that is true or false must stay so.
# `--config FILE` sources a shell file first, so that the other options win; but in a script that has
# a variable `config` of its own, it is an option like any other.

_options_fail() {
  echo "$0: $1" >&2
  exit 1
}

_options_names=() _options_values=()
while [ $# -gt 0 ]; do
  case $1 in
    -h | --help)
      printf '%s\n' "${help_message:-The options are the variables at the top of $0.}"
      exit 0
      ;;
    --)
      shift
      break
      ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    --*)
      _options_name=${1#--}
      _options_name=${_options_name//-/_}
      if ! [[ $_options_name =~ ^[A-Za-z][A-Za-z0-9_]*$ && ($1 == --config || -n ${!_options_name+set}) ]]; then
        _options_fail "unknown option $1; see --help"
      fi
      [ $# -ge 2 ] || _options_fail "$1 needs a value"
      if [[ ${!_options_name-} =~ ^(true|false)$ && ! $2 =~ ^(true|false)$ ]]; then
        _options_fail "$1 takes true or false, not '$2'"
      fi
      if [[ $1 == --config && -z ${config+set} ]]; then
        [[ -f $2 && -r $2 ]] || _options_fail "cannot read the config file $2"
        # shellcheck source=/dev/null
        . "$(dirname -- "$2")/$(basename -- "$2")" # a bare name would be looked for on PATH
      else
        _options_names+=("$_options_name") _options_values+=("$2")
      fi
      shift 2
      ;;
    *) break ;;
  esac
done

for ((_options_index = 0; _options_index < ${#_options_names[@]}; _options_index++)); do
  printf -v "${_options_names[_options_index]}" %s "${_options_values[_options_index]}"
done
unset -f _options_fail
unset _options_name _options_names _options_values _options_index
