#!/usr/bin/env bash
# A newcomer's first minutes, as a user who is not root and has no home: install the wheel outside the checkout, make
# the environment read-only, run the demo recipe and diarize its meeting. Run it as root, with uv and mypy on PATH.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d /tmp/diarkit-wheel.XXXXXX)
trap 'rm -rf "$work"' EXIT
cd "$work"
chown nobody .

as_nobody() {
  env -u PYTHONPATH -u XDG_CACHE_HOME HOME=/nonexistent NUMBA_CACHE_DIR="$work/numba" TMPDIR="$work" \
    PATH=/usr/bin:/bin setpriv --reuid nobody --regid nogroup --clear-groups "$@"
}
compiled_code() { stat -c '%n %y' numba/*/*.nb[ic]; }

uv build -q --out-dir dist "$checkout" # the wheel is made from the sdist, so this tests both
chmod -R a+rX dist
as_nobody python3 -m venv env
as_nobody env/bin/pip install -q --no-cache-dir "$(echo dist/*.whl)[demo]"
chmod -R a-w env
ls env/lib/*/site-packages/diarkit-*.dist-info/licenses/{LICENSE,NOTICE} >/dev/null

as_nobody env/bin/diarkit recipe demo "my demo"
as_nobody "my demo/run.sh"

# The shipped models give the recipe's turns again, from code that is not compiled again.
before=$(compiled_code)
as_nobody env/bin/diarkit run --mics "my demo"/corpus/*/*.wav --id "$(basename "my demo"/corpus/*/)" >run.rttm
[ -s run.rttm ]
diff run.rttm "my demo"/exp/*/diarize/rttm
diff <(echo "$before") <(compiled_code)

# The wheel has every file of every recipe, and not the benchmark runner.
[ -z "$(find env/lib/*/site-packages/diarkit -name benchmarks)" ]
for script in "$checkout"/recipes/*/run.sh; do
  name=$(basename "$(dirname "$script")")
  env/bin/diarkit recipe "$name" "wheel/$name" 2>/dev/null
  PYTHONPATH=$checkout env/bin/python3 -m diarkit recipe "$name" "checkout/$name" 2>/dev/null
done
diff -r -x README.md wheel checkout

# The API has types, as seen from outside.
mypy --python-executable env/bin/python --strict -c '
import diarkit
turns: list[diarkit.Turn] = diarkit.diarize("meeting.wav")
wrong: str = turns[0].start  # type: ignore[assignment]
diarkit.diarise  # type: ignore[attr-defined]
diarkit.diarize(b"", max_speakers=3, signal="first")
diarkit.diarize(b"", max_speekers=3)  # type: ignore[call-arg]
diarkit.diarize(b"", signal="frist")  # type: ignore[arg-type]'

# The two how-to pages run against the wheel. The tests are copied, so that they cannot import the checkout's package.
mkdir pages && (cd "$checkout" && cp -r tests docs recipes local steps utils path.sh README.md "$work/pages")
chmod -R u+w env && uv pip install -q --python env/bin/python pytest
cd pages && env -u PYTHONPATH NUMBA_CACHE_DIR="$work/numba" ../env/bin/pytest -q --import-mode=importlib -o pythonpath=tests -o markers=slow \
  tests/test_docs.py -k 'examples_run and (compare.md or service.md)'
