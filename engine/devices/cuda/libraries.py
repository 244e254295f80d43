"""NVIDIA's packages for the major version of CUDA that the bindings are built for.

Those for CUDA 12 and 13 can be installed side by side. NVIDIA's loader then takes the newest,
which a driver for CUDA 12 refuses, unless another version is already loaded.
"""

import ctypes
from importlib import metadata
from pathlib import Path

from cuda.bindings import driver

IS_CUDA_12: bool = driver.CUDA_VERSION < 13000

# Each library after those that it needs, with the package that holds it.
_CUBLAS = {"cublasLt": "nvidia-cublas", "cublas": "nvidia-cublas"}
_NEEDS = {
    "nvrtc": {"nvrtc-builtins": "nvidia-cuda-nvrtc", "nvrtc": "nvidia-cuda-nvrtc"},
    "cublas": _CUBLAS,
    "cufft": {"nvJitLink": "nvidia-nvjitlink", "cufft": "nvidia-cufft"},
    "cusolver": {
        "nvJitLink": "nvidia-nvjitlink",
        **_CUBLAS,
        "cusparse": "nvidia-cusparse",
        "cusolver": "nvidia-cusolver",
    },
}


def package_name(name: str) -> str:
    """The name of a package for this version of CUDA, from its name for CUDA 13."""
    if not IS_CUDA_12:
        return name
    return "nvidia-cuda-nvcc-cu12" if name == "nvidia-cuda-crt" else f"{name}-cu12"


def files_of(package: str, pattern: str) -> list[Path]:
    """The matching files of this version's package, or none if that is not installed."""
    try:
        files = metadata.files(package_name(package)) or []
    except metadata.PackageNotFoundError:
        return []
    return [Path(file.locate()) for file in files if file.match(pattern)]


def prefer_matching(library: str) -> None:
    """Call this before the first use of "nvrtc", "cublas", "cufft" or "cusolver"."""
    if IS_CUDA_12:
        for name, package in _NEEDS[library].items():
            for path in files_of(package, f"lib{name}.so.*"):
                ctypes.CDLL(str(path))
