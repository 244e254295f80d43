"""Which cuSOLVER is loaded, and what its failures become. A stand-in takes the place of nvmath."""

import runpy
import sys
from types import SimpleNamespace

import pytest

import cuelist as cl

libraries = pytest.importorskip("cuelist.engine.devices.cuda.libraries")


class LibraryError(Exception):
    """Like nvmath's cuSOLVERError, it is neither an OSError nor a RuntimeError."""


def fail_to_start():
    raise LibraryError("NOT_INITIALIZED (1)")


@pytest.mark.parametrize(
    ("is_12", "package"), [(True, "nvidia-cusolver-cu12."), (False, "nvidia-cusolver.")]
)
def test_the_library_matches_the_bindings(monkeypatch, is_12, package):
    nvmath = SimpleNamespace(
        cusolver=SimpleNamespace(cuSOLVERError=LibraryError),
        cusolverDn=SimpleNamespace(create=fail_to_start),
    )
    loaded = []
    monkeypatch.setitem(sys.modules, "nvmath.bindings", nvmath)
    monkeypatch.delitem(sys.modules, "cuelist.ops.linalg.cusolver", raising=False)
    module = runpy.run_module("cuelist.ops.linalg.cusolver")
    monkeypatch.setattr(libraries, "IS_CUDA_12", is_12)
    monkeypatch.setattr(libraries, "prefer_matching", loaded.append)
    with pytest.raises(cl.DeviceError, match="NOT_INITIALIZED") as caught:
        module["_new_handle"]()
    assert str(caught.value).endswith(f"pip install {package}")
    assert loaded == ["cusolver"]
