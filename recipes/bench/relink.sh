# shellcheck shell=bash
# After a plain `cp -r` the links dangle, so this cannot be one: point them at the files of the installed diarkit.
: "${DIARKIT_ROOT:=$(PATH=$(dirname "$(realpath "$(command -v diarkit)")"):$PATH python3 -c 'from diarkit.api.recipe import KIT; print(KIT)' 2>/dev/null)}"
[ -f "$DIARKIT_ROOT/local/recipe.sh" ] || { echo "$0: the links here dangle; put diarkit on PATH, set DIARKIT_ROOT to its checkout, or copy with cp -rL" >&2 && exit 1; }
for link in local steps utils path.sh; do [ -e "$link" ] || ln -sfn "$DIARKIT_ROOT/$link" "$link"; done
