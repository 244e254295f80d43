"""Compiles the emulator's runtime and each kernel with g++, into the kernel cache's folder."""

import ctypes
import shutil
import subprocess
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from cuelist import kernels_cu
from cuelist.engine import disk_cache

HERE = Path(__file__).parent
FOLDER = disk_cache.folder() / "emulated"
COMMON = [
    "g++",
    "-std=c++20",
    "-shared",
    "-fPIC",
    "-pipe",
    "-fno-strict-aliasing",
    f"-I{HERE}/include",
]
FOR_RUNTIME = [
    "-O2",
    "-fcf-protection=none",
    "-U_FORTIFY_SOURCE",
    *map(str, sorted(HERE.glob("runtime/*.cpp"))),
]
FOR_KERNELS = [
    *("-O1", "-w", "-fpermissive", "-ffp-contract=off", "-fvisibility=hidden", "-fno-exceptions"),
    "-fwrapv",  # or an offset that overflows 32 bits might be computed in 64, and pass
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nostdlib"),
    *(f"-I{Path(kernels_cu.__file__).parent}", "-include", "cuda.h", "-xc++", "-", "-lgcc"),
]


@cache
def _digest():
    own = [
        path.read_text()
        for path in sorted(HERE.rglob("*"))
        if path.suffix in (".h", ".cuh", ".cpp")
    ]
    return sha256(repr((own, kernels_cu.sources())).encode()).hexdigest()


def _library(flags, text="", copy=0):
    key = sha256(repr((_digest(), flags, text)).encode()).hexdigest()
    path = FOLDER / f"{key}.{copy}.so"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=FOLDER) as private:
            draft = Path(private, "draft.so")
            if copy:
                shutil.copy(_library(flags, text), draft)
            else:
                command = [*COMMON, *flags, "-o", draft]
                done = subprocess.run(
                    command, input=text, capture_output=True, text=True, check=False
                )
                assert done.returncode == 0, done.stderr
            draft.replace(path)
    return str(path)


@cache
def runtime():
    library = ctypes.CDLL(_library(FOR_RUNTIME), ctypes.RTLD_GLOBAL)
    library.emu_launch.restype = ctypes.c_char_p
    return library


@cache
def kernel(source, copy=0):
    """Static variables stand for shared memory, so each block of a cluster needs its own copy."""
    runtime()
    text = f"{source.text}\nEXPORT_KERNEL({source.name})\n"
    return ctypes.CDLL(_library(FOR_KERNELS, text, copy))
