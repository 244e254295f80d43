#!/usr/bin/env bash
# Installs the wheel $1 with no extras into a new environment in the folder $2, and runs its
# commands and the tutorial's script from there.
set -euo pipefail
wheel=$1 scratch=$2

cp "$(dirname "$0")/../examples/tu_matmul.py" "$scratch"
cd "$scratch"
python3 -m venv user
user/bin/pip install --quiet "$wheel"
user/bin/cuelist info
user/bin/cuelist check
user/bin/cuelist tutorial --checks-only
user/bin/python tu_matmul.py
