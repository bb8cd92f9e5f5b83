# shellcheck shell=bash
# After a plain `cp -r` the links dangle, so this cannot be one: find the checkout that diarkit was installed from.
: "${DIARKIT_ROOT:=$(PATH=$(dirname "$(realpath "$(command -v diarkit)")"):$PATH python3 -Ic 'import importlib.metadata as m, json, urllib.parse as u
print(u.unquote(u.urlsplit(json.loads(m.distribution("diarkit").read_text("direct_url.json"))["url"]).path))' 2>/dev/null)}"
[ -f "$DIARKIT_ROOT/local/recipe.sh" ] || { echo "$0: the links here dangle; set DIARKIT_ROOT to diarkit's checkout, or copy with cp -rL" >&2 && exit 1; }
for link in local steps utils path.sh; do [ -e "$link" ] || ln -sfn "$DIARKIT_ROOT/$link" "$link"; done
