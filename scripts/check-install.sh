#!/bin/sh
# Usage: check-install.sh PYTHON
# Installs the wheel in dist/, and then this repository's last commit from its git URL, each into a
# new virtual environment outside the checkout, and runs the demo there with no CUDA toolkit in view.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
python=$(command -v "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root/examples/semantic_search.py" .

wheel=$(ls "$root"/dist/trt_mlir-*.whl)
if [ "$(wc -c < "$wheel")" -ge 40000000 ]; then
  echo "$wheel has 40 MB or more." >&2
  exit 1
fi

# Only what pip has installed is in reach, and no kernel comes from the cache.
isolated() {
  env -u CUDA_HOME -u PYTHONPATH -u TRT_PTXAS PATH="$scratch/venv/bin" \
    HF_HOME="${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}" \
    XDG_CACHE_HOME="$scratch/venv/cache" "$@"
}

for source in "$wheel" "git+file://$root@$(git -C "$root" rev-parse HEAD)"; do
  echo "Installing $source."
  rm -rf venv
  "$root/scripts/create-venv.sh" "$python" venv
  venv/bin/python -m pip install --quiet "$source" --group "$root/pyproject.toml:demo"
  isolated python semantic_search.py > ranking
  cat ranking
  grep -A1 '^How do I' ranking | grep -q 'A compiler can fuse layers'
  isolated trt-dropin trtexec --loadEngine=minilm.plan --shapes='*:1x8' --duration=0
  # A sine needs libdevice.
  isolated trt-translate --mlir-to-plan --target=sm_90 -o sine.plan <<'NETWORK'
func.func @main(%x: tensor<8xf32> {trt.name = "x"}) -> (tensor<8xf32> {trt.name = "y"}) {
  %y = trt.unary sin %x : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
NETWORK
done
echo "Both installations work."
