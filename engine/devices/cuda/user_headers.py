"""The headers that users' kernels may include. NVRTC itself has none of C's, nor of CUDA's."""

import re
from functools import cache
from pathlib import Path

from cuelist.engine.devices.cuda import libraries
from cuelist.engine.ir.launch import KernelSource

PRELUDE = "cuelist_prelude.h"
PACKAGES = {  # with one header of each, as an #include names it
    "nvidia-cuda-runtime": "cuda_fp16.h",
    "nvidia-cuda-cccl": "cub/cub.cuh",
    "nvidia-cuda-crt": "crt/host_defines.h",
}
NVIDIAS = re.compile(r'open source file "(cuda|cooperative_groups|cub/|thrust/|crt/|nv/|mma\.h)')

_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long long"}
TYPES = {f"int{bits}_t": f"signed {name}" for bits, name in _WIDTHS.items()}
TYPES |= {f"uint{bits}_t": f"unsigned {name}" for bits, name in _WIDTHS.items()}
TYPES |= {"intptr_t": "long long", "uintptr_t": "unsigned long long"}
MACROS = {f"INT{bits}_MAX": f"{2 ** (bits - 1) - 1}" for bits in _WIDTHS}
MACROS |= {f"INT{bits}_MIN": f"(-{2 ** (bits - 1) - 1} - 1)" for bits in _WIDTHS}
MACROS |= {f"UINT{bits}_MAX": f"{2**bits - 1}{'u' * (bits >= 32)}" for bits in _WIDTHS}
MACROS |= {
    "INFINITY": "__builtin_bit_cast(float, 0x7f800000)",
    "NAN": "__builtin_bit_cast(float, 0x7fc00000)",
    "M_PI": "3.14159265358979323846",
    "M_E": "2.7182818284590452354",
    "FLT_MAX": "0x1.fffffep127f",
    "FLT_MIN": "0x1p-126f",
    "FLT_EPSILON": "0x1p-23f",
    "DBL_MAX": "0x1.fffffffffffffp1023",
    "DBL_MIN": "0x1p-1022",
    "DBL_EPSILON": "0x1p-52",
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
}
FUNCTIONS = """abs fabs sqrt exp exp2 expm1 log log2 log1p pow sin cos tan tanh atan2 erf floor ceil
    round fma fmin fmax fmod isnan isinf isfinite"""


def texts(source: KernelSource) -> dict[str, str]:
    """The prelude has what the source uses and does not define. C's headers then add little."""
    own = source.text + "".join(text for _, text in source.headers)

    def is_wanted(name: str) -> bool:
        return not re.search(
            rf"(#\s*define|using|float|double|int)\s+{name}\b|typedef[^;]*\b{name}\s*;", own
        )

    prelude = [f"typedef {kind} {name};" for name, kind in TYPES.items() if is_wanted(name)]
    used = [name for name in MACROS if name in own and is_wanted(name)]
    prelude += [f"#ifndef {name}\n#define {name} {MACROS[name]}\n#endif" for name in used]
    found = dict.fromkeys(("stdint.h", "math.h", "float.h", "limits.h", "cfloat", "climits"), "")
    found |= {"cstdint": _in_std(" ".join(TYPES)), "cmath": _in_std(FUNCTIONS)}
    return found | {PRELUDE: "\n".join(prelude)} | dict(source.headers)


def flags(source: KernelSource) -> tuple[str, ...]:
    return f"--pre-include={PRELUDE}", *(f"-I{folder}" for folder in _folders())


def advice(log: str) -> str:
    if not NVIDIAS.search(log):
        return ""
    extra = """NVIDIA's headers come with pip install "cuelist[headers]"."""
    packages = ", ".join(map(libraries.package_name, PACKAGES))
    return extra + f" For CUDA 12 they are in {packages}." * libraries.IS_CUDA_12


def _in_std(names: str) -> str:
    return f"namespace std {{ {''.join(f'using ::{name}; ' for name in names.split())}}}"


@cache
def _folders() -> list[Path]:
    folders = [
        path.parents[mark.count("/")]
        for package, mark in PACKAGES.items()
        for path in libraries.files_of(package, f"*/{mark}")
    ]
    return list(dict.fromkeys(folders))
