"""NVIDIA's libraries and headers are those of the CUDA in use, whatever else is installed."""

import tomllib
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

import pytest

import cuelist as cl
from cuelist.ops.fft.cuda import KINDS

libraries = pytest.importorskip("cuelist.engine.devices.cuda.libraries", reason="needs CUDA")
compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler")
user_headers = pytest.importorskip("cuelist.engine.devices.cuda.user_headers")

FOR_CUDA_12 = {
    "nvidia-cublas-cu12": "cublas/lib/libcublas.so.12 cublas/lib/libcublasLt.so.12 "
    "cublas/lib/libnvblas.so.12",
    "nvidia-cufft-cu12": "cufft/lib/libcufft.so.11 cufft/lib/libcufftw.so.11",
    "nvidia-cusolver-cu12": "cusolver/lib/libcusolver.so.11 cusolver/lib/libcusolverMg.so.11",
    "nvidia-cusparse-cu12": "cusparse/lib/libcusparse.so.12",
    "nvidia-nvjitlink-cu12": "nvjitlink/lib/libnvJitLink.so.12",
    "nvidia-cuda-runtime-cu12": "cuda_runtime/include/cuda_fp16.h",
    "nvidia-cuda-cccl-cu12": "cuda_cccl/include/cub/cub.cuh",
    "nvidia-cuda-nvcc-cu12": "cuda_nvcc/include/crt/host_defines.h",
}
FOR_CUDA_13 = {
    "nvidia-cublas": "cu13/lib/libcublas.so.13 cu13/lib/libcublasLt.so.13",
    "nvidia-cufft": "cu13/lib/libcufft.so.12",
    "nvidia-cusolver": "cu13/lib/libcusolver.so.12",
    "nvidia-cuda-runtime": "cu13/include/cuda_fp16.h",
    "nvidia-cuda-cccl": "cu13/include/cccl/cub/cub.cuh",
    "nvidia-cuda-crt": "cu13/include/crt/host_defines.h",
}


@pytest.fixture
def both_versions(tmp_path, monkeypatch):
    """Packages of empty files, which come before any that are really installed."""
    for package, paths in (FOR_CUDA_12 | FOR_CUDA_13).items():
        (info := tmp_path / f"{package.replace('-', '_')}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "RECORD").write_text("".join(f"{path},,\n" for path in paths.split()))
        for path in paths.split():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).touch()
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_no_extra_fixes_the_version_of_cuda():
    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    for extra in ("fft", "lab", "linalg", "headers"):
        requirements = settings["project"]["optional-dependencies"][extra]
        (nvidias,) = [line for line in requirements if line.startswith(("nvidia", "cuda"))]
        assert nvidias.startswith("cuda-toolkit[") and "]>=12." in nvidias


@pytest.mark.usefixtures("both_versions")
@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ("cublas", "cublasLt.so.12 cublas.so.12"),
        ("cufft", "nvJitLink.so.12 cufft.so.11"),
        ("cusolver", "nvJitLink.so.12 cublasLt.so.12 cublas.so.12 cusparse.so.12 cusolver.so.11"),
    ],
)
def test_beside_cuda_12_its_own_libraries_are_loaded_first(monkeypatch, library, expected):
    loaded = []
    monkeypatch.setattr(libraries, "IS_CUDA_12", True)
    monkeypatch.setattr(libraries.ctypes, "CDLL", lambda path: loaded.append(Path(path).name))
    libraries.prefer_matching(library)
    assert loaded == [f"lib{name}" for name in expected.split()]


@pytest.mark.parametrize(
    ("is_12", "expected"),
    [
        (True, ["cuda_runtime/include", "cuda_cccl/include", "cuda_nvcc/include"]),
        (False, ["cu13/include", "cu13/include/cccl"]),
    ],
)
def test_headers_are_those_of_the_cuda_in_use(both_versions, monkeypatch, is_12, expected):
    monkeypatch.setattr(libraries, "IS_CUDA_12", is_12)
    assert user_headers._folders.__wrapped__() == [both_versions / folder for folder in expected]


def test_the_installed_headers_have_the_version_of_nvrtc():
    kernel = cl.Kernel(
        "#include <cooperative_groups.h>\n#include <cuda_fp16.h>\n#include <cuda_runtime_api.h>\n"
        "static_assert(CUDART_VERSION / 1000 == __CUDACC_VER_MAJOR__);\n"
        "__global__ void one(__half* to) { *to = __float2half(1); }",
        "one",
    )
    assert compiler.compile_source(kernel._definition.source, "sm_90a").binary.cubin


def test_the_installed_cufft_is_that_of_the_bindings():
    """Calling it takes a driver. Its own major version is one below CUDA's."""
    pytest.importorskip("nvmath", reason="needs the extra fft")
    if not any(each.name.startswith("nvidia-cufft") for each in distributions()):
        pytest.skip("needs the extra fft")
    cufft = import_module("cuelist.engine.devices.cuda.cufft").cufft
    assert cufft.Result.ALLOC_FAILED == 2
    assert {kind.name: kind.value for kind in cufft.Type} == dict(KINDS.values())
    installed = [path.name for path in libraries.files_of("nvidia-cufft", "libcufft.so.*")]
    assert installed == ["libcufft.so.11" if libraries.IS_CUDA_12 else "libcufft.so.12"]
    libraries.prefer_matching("cufft")
