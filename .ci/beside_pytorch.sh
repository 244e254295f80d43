#!/usr/bin/env bash
# Installs the wheel $1 beside the CUDA packages that PyTorch's builds pin, and compiles the kernels
# with each one's NVRTC. PyTorch itself is gigabytes, and is left out.
set -euo pipefail
cd "$(dirname "$0")/.."
wheel=$1 scratch=$2

builds=(
    "12.8 cuda-bindings==12.9.4 nvidia-cuda-nvrtc-cu12==12.8.93"
    "13.0 cuda-bindings==13.0.3 nvidia-cuda-nvrtc==13.0.88"
)
for build in "${builds[@]}"; do
    read -r version pins <<<"$build"
    python3 -m venv "$scratch/cuda-$version"
    python=$scratch/cuda-$version/bin/python
    # shellcheck disable=SC2086
    "$python" -m pip install --quiet "$wheel" $pins pytest pytest-timeout pytest-xdist nvidia-cuda-nvdisasm
    "$python" -m cuelist info | grep "NVRTC  *$version"
    "$python" -m pytest -q --numprocesses auto -m "not gpu" tests/kernels/test_kernels_compile.py \
        tests/engine/test_other_machines.py -k "sm_75 or sm_90a or two_gpus"
done
