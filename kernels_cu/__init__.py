"""The CUDA C++ sources, which NVRTC receives from memory."""

from functools import cache
from pathlib import Path

if __name__ != "cuelist.kernels_cu":
    raise ImportError("Import this folder as cuelist.kernels_cu.")


@cache
def sources() -> dict[str, str]:
    """Every kernel and header, by the path that an #include gives."""
    root = Path(__file__).parent
    paths = sorted([*root.rglob("*.cu"), *root.rglob("*.cuh")])
    return {path.relative_to(root).as_posix(): path.read_text("utf-8") for path in paths}
