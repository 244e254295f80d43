"""Compiles kernels to cubins with NVRTC. This needs no GPU and no CUDA toolkit."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from cuda.bindings import driver, nvrtc

from cuelist.engine.devices.cuda import libraries, user_headers
from cuelist.engine.disk_cache import KERNELS
from cuelist.engine.errors import CompileError, DeviceError
from cuelist.engine.ir.launch import KernelSource
from cuelist.kernels_cu import sources

# With no contraction, a fused formula rounds as its operations would one by one.
OUR_FLAGS = ("-std=c++20", "-default-device", "--fmad=false", "-minimal")
USERS_FLAGS = ("-std=c++20", "-default-device")
OLDEST_CAPABILITY = 75


class KernelBinary(NamedTuple):
    """A kernel's mangled name, and its machine code."""

    symbol: bytes
    cubin: bytes


class Compilation(NamedTuple):
    binary: KernelBinary
    log: str
    ptx: str


@cache
def version() -> tuple[int, int]:
    libraries.prefer_matching("nvrtc")
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except Exception as error:  # the loader's class differs between versions of the bindings
        cause = str(error).splitlines()[0]
        package = libraries.package_name("nvidia-cuda-nvrtc")
        raise DeviceError(f"NVRTC cannot be loaded ({cause}). Install {package}.") from None
    return major, minor


def why_unsupported(capability: int) -> str:
    if capability < OLDEST_CAPABILITY:
        return f"cuelist needs compute capability 7.5 or higher; this is {capability / 10}."
    major, minor = version()
    if major > driver.cuDriverGetVersion()[1] // 1000:
        return f"NVRTC {major} is too new for this driver. Install nvidia-cuda-nvrtc-cu12."
    if capability not in nvrtc.nvrtcGetSupportedArchs()[1]:
        return f"NVRTC {major}.{minor} does not know compute capability {capability / 10}."
    return ""


def stored_binary(source: KernelSource, architecture: str) -> KernelBinary | None:
    stored = KERNELS.read(_key(source, architecture))
    return KernelBinary(*stored.split(b"\0", 1)) if stored else None


def compile_and_store(source: KernelSource, architecture: str) -> KernelBinary:
    binary = compile_source(source, architecture).binary
    KERNELS.write(_key(source, architecture), b"\0".join(binary))
    return binary


def _key(source: KernelSource, architecture: str) -> str:
    facts = (
        source.name,
        source.text,
        source.headers,
        _flags(source),
        architecture,
        version(),
        _headers_digest(),
    )
    return sha256(repr(facts).encode()).hexdigest()


def compile_source(
    source: KernelSource, architecture: str, extra_flags: Sequence[str] = ()
) -> Compilation:
    version()  # it loads the library
    headers = sources() if source.is_ours else user_headers.texts(source)
    name = source.name.encode()
    texts, paths = [t.encode() for t in headers.values()], [p.encode() for p in headers]
    program = _checked(
        nvrtc.nvrtcCreateProgram(
            source.text.encode(), name.partition(b"<")[0] + b"_kernel.cu", len(paths), texts, paths
        )
    )
    try:
        _checked(nvrtc.nvrtcAddNameExpression(program, name))
        flags = [f.encode() for f in (f"-arch={architecture}", *_flags(source), *extra_flags)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _text(_output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if status:
            advice = user_headers.advice(log)
            raise CompileError(f"{source.name} did not compile for {architecture}:\n{log}{advice}")
        symbol = bytes(_checked(nvrtc.nvrtcGetLoweredName(program, name)))
        cubin = _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        ptx = _text(_output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
        return Compilation(KernelBinary(symbol, cubin), log, ptx)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _flags(source: KernelSource) -> tuple[str, ...]:
    if source.is_ours:  # NVRTC's own cache would only repeat ours
        return OUR_FLAGS + ("--no-cache",) * (version() >= (12, 9))
    has_standard = any(
        "std" in option.partition("=")[0].strip("-").split() for option in source.options
    )
    return USERS_FLAGS[has_standard:] + source.options + user_headers.flags(source)


@cache
def _headers_digest() -> str:
    return sha256("\0".join(chain(*sources().items())).encode()).hexdigest()


def _output(program: Any, get_size: Any, get: Any) -> bytes:
    # NVRTC writes into it. A `bytes` of length 1 is shared by the whole interpreter.
    output = bytearray(_checked(get_size(program)))
    _checked(get(program, output))
    return bytes(output)


def _text(output: bytes) -> str:
    return output.rstrip(b"\0").decode(errors="replace")


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise CompileError(f"NVRTC failed with {result[0].name}.")
    return result[-1]
