#!/usr/bin/env bash
# Installs the wheel $1 beside the CUDA packages that PyTorch's builds pin, and compiles the kernels
# with each one's NVRTC and headers. PyTorch itself is gigabytes, and is left out.
set -efuo pipefail
cd "$(dirname "$0")/.."
wheel=$1 scratch=$2

builds=(
    "12.8 cuda-bindings==12.9.4 cuda-toolkit[nvrtc]==12.8.1"
    "13.0 cuda-bindings==13.0.3 cuda-toolkit[nvrtc]==13.0.3"
)
for build in "${builds[@]}"; do
    read -r version pins <<<"$build"
    python3 -m venv --without-pip "$scratch/cuda-$version"
    python=$scratch/cuda-$version/bin/python
    # shellcheck disable=SC2086
    python3 -m pip --python "$python" install --quiet "${wheel}[fft,headers]" $pins \
        pytest pytest-timeout pytest-xdist nvidia-cuda-nvdisasm
    "$python" -m cuelist info | grep "NVRTC  *$version"
    "$python" -m pytest -q --numprocesses auto -m "not gpu" tests/kernels/test_kernels_compile.py \
        tests/engine/test_other_machines.py tests/project/test_nvidia_packages.py \
        -k "sm_75 or sm_90a or two_gpus or installed_headers"
done
