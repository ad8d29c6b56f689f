#!/bin/sh
# Runs the tests marked `kernel` under compute-sanitizer's memcheck and
# racecheck. It needs an H100 and a CUDA toolkit. Each file gets a process of
# its own, so that ptxas, which it starts, is not watched too.
set -eu
cd "$(dirname "$0")/.."

for tool in memcheck racecheck; do
  grep -rl --include='test_*.py' 'mark\.kernel' test/python | sed "s/^/$tool /"
done | xargs -P 16 -L 1 sh -c '
  log=$(compute-sanitizer --tool "$1" --target-processes application-only --error-exitcode 1 \
    "$0" -m pytest --quiet -m kernel -k "not host" "$2" 2>&1) || { echo "$log"; exit 1; }
  echo "$1 $2:" $(echo "$log" | tail -n 2)' "${1:-.venv/bin/python}"
