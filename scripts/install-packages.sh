#!/bin/sh
# Installs those of the given Debian packages that are missing.
set -eu

give_up() {
  echo "$1" >&2
  echo "Install what Debian calls:$missing" >&2
  echo "Then, if LLVM 22 is elsewhere, adjust CMakePresets.json." >&2
  exit 1
}

if ! command -v apt-get >/dev/null; then
  # Package names mean nothing here, so leave the details to CMake.
  missing=" $*"
  command -v clang++-22 >/dev/null || give_up "This system has no apt, and no clang++-22."
  exit 0
fi

missing=
for package; do
  dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing with apt:$missing"
sudo=
if [ "$(id -u)" != 0 ]; then
  command -v sudo >/dev/null || give_up "That needs root, and there is no sudo."
  sudo=sudo
fi
$sudo apt-get update -qq
apt-cache show libmlir-22-dev >/dev/null 2>&1 ||
  give_up "This system's apt sources do not offer LLVM 22."
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
