#!/usr/bin/env bash
# Part of the tests at one end of what pyproject.toml declares. Needs uv, and micromamba or else that Python, on PATH.
# usage: .ci/versions.sh oldest|newest [PYTEST ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")/.."
tests=(tests/{audio,cli,features,formats,models,scoring} tests/api/test_api.py tests/parallel/test_compiled.py tests/recipes/test_demo.py)
tests+=(tests/api/test_attribute.py tests/pipelines/test_fusion.py)
case ${1:-} in
  oldest) python=3.10 resolution=lowest-direct extras=(--extra demo --extra neural) tests+=(tests/pipelines/test_neural.py -m '') ;;
  newest) python=3.14 resolution=highest extras=(--extra demo) ;; # onnxruntime has no wheel for 3.15
  *) echo "usage: $0 oldest|newest [PYTEST ARGUMENT...]" >&2 && exit 2 ;;
esac
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if command -v micromamba >/dev/null; then
  micromamba create -y -q -p "$work/python" -c conda-forge "python=$python" "python_abi=*=*_cp${python/./}"
  PATH=$work/python/bin:$PATH
fi
uv venv -q --python "$python" "$work/env"
export VIRTUAL_ENV=$work/env PATH=$work/env/bin:$PATH
uv pip compile -q --no-header --no-annotate --resolution "$resolution" "${extras[@]}" pyproject.toml >"$work/pins"
xargs echo "Python $python:" <"$work/pins"
uv pip install -q --compile-bytecode -r "$work/pins" -e . hypothesis onnx praatio pytest pytest-xdist srt

shift
pytest "${@:-${tests[@]}}"
