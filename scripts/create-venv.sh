#!/bin/sh
# Usage: create-venv.sh PYTHON FOLDER
# Creates a virtual environment whose pip knows dependency groups.
set -eu

[ -x "$2/bin/python" ] || "$1" -m venv "$2"
"$2/bin/python" -m pip install --quiet 'pip>=25.1'
