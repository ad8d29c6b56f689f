#!/bin/sh
# Usage: build-wheel.sh PYTHON
# Writes a wheel for that interpreter to dist/.
set -eu
cd "$(dirname "$0")/.."

# With the same flags, in a folder beside build/, ccache serves every object
# but those that depend on the interpreter.
folder=build-wheel-$("$1" -c 'import sys; print(*sys.version_info[:2], sep=".")')
python=$PWD/$folder/venv/bin/python

if ! cmp -s pyproject.toml "$folder/venv/pyproject.toml"; then
  echo "Installing the 'build' dependency group of pyproject.toml into $folder/venv."
  scripts/create-venv.sh "$1" "$folder/venv"
  "$python" -m pip install --quiet --group build
  cp pyproject.toml "$folder/venv"
fi

rm -f dist/trt_mlir-*.whl
"$python" -m pip wheel . --verbose --no-build-isolation --no-deps --wheel-dir dist \
  -C build-dir="$folder"
