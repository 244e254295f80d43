"""Which cuSOLVER is loaded, and what its failures become. A stand-in takes the place of nvmath."""

import runpy
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest

import cuelist as cl

CUDA_12_FILES = {
    "nvidia-cusolver-cu12": ["libcusolver.so.11", "libcusolverMg.so.11"],
    "nvidia-cusparse-cu12": ["libcusparse.so.12"],
    "nvidia-cublas-cu12": ["libcublas.so.12", "libcublasLt.so.12", "libnvblas.so.12"],
    "nvidia-nvjitlink-cu12": ["libnvJitLink.so.12"],
}


class LibraryError(Exception):
    """Like nvmath's cuSOLVERError, it is neither an OSError nor a RuntimeError."""


def fail_to_start():
    raise LibraryError("NOT_INITIALIZED (1)")


@pytest.mark.parametrize(
    ("bindings", "libraries", "package"),
    [
        ("12.9.4", "nvJitLink cublasLt cublas cusparse cusolver", "nvidia-cusolver-cu12."),
        ("13.0.3", "", "nvidia-cusolver."),
    ],
)
def test_the_library_matches_the_bindings(monkeypatch, bindings, libraries, package):
    def files(name):
        paths = [metadata.PackagePath(f"nvidia/lib/{file}") for file in CUDA_12_FILES[name]]
        for path in paths:
            path.dist = SimpleNamespace(locate_file=lambda file: file.name)
        return paths

    nvmath = SimpleNamespace(
        cusolver=SimpleNamespace(cuSOLVERError=LibraryError),
        cusolverDn=SimpleNamespace(create=fail_to_start),
    )
    loaded = []
    monkeypatch.setitem(sys.modules, "nvmath.bindings", nvmath)
    monkeypatch.delitem(sys.modules, "cuelist.ops.linalg.cusolver", raising=False)
    module = runpy.run_module("cuelist.ops.linalg.cusolver")
    monkeypatch.setattr(metadata, "version", {"cuda-bindings": bindings}.get)
    monkeypatch.setattr(metadata, "files", files)
    monkeypatch.setattr("ctypes.CDLL", loaded.append)
    with pytest.raises(cl.DeviceError, match="NOT_INITIALIZED") as caught:
        module["_new_handle"]()
    assert str(caught.value).endswith(f"pip install {package}")
    assert [name.split(".")[0] for name in loaded] == [f"lib{name}" for name in libraries.split()]
