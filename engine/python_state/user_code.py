"""Tells the user's own code from that of libraries, which a walk of Python state stays out of."""

import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache, lru_cache
from types import FunctionType, ModuleType
from typing import Any

_IMMUTABLE_TYPE = 1 << 8  # CPython's flag for a class that is written in C


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def is_library(namespace: Mapping[str, Any]) -> bool:
    """Whether the module with these globals belongs to a library.

    An installed package that imports cuelist counts as the user's code.
    """
    package, file = package_of(namespace.get("__name__")), namespace.get("__file__")
    if package in ("cuelist", "__main__"):
        return package == "cuelist"
    if not isinstance(file, str):
        return package in sys.stdlib_module_names
    if not file.startswith(_library_folders()):
        return False
    return package in sys.stdlib_module_names or not _imports_cuelist(package, len(sys.modules))


def is_library_class(kind: type) -> bool:
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return True
    # A class that `exec` made outside any module claims to be built in.
    module = None if kind.__module__ == "builtins" else sys.modules.get(kind.__module__)
    return is_library(getattr(module, "__dict__", {}))


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    folders += [path for path in sys.path if str(path).endswith(("site-packages", "dist-packages"))]
    return tuple([os.path.join(folder, "") for folder in folders])


@lru_cache(maxsize=256)
def _imports_cuelist(package: str, module_count: int) -> bool:
    """Whether any loaded module of the package holds a module, function or class of cuelist.

    `module_count` is only part of the cache's key, so that the answer is renewed after an import.
    """
    for name, module in sys.modules.copy().items():
        if package_of(name) == package and type(module) is ModuleType:
            for value in vars(module).copy().values():
                if type(value) is ModuleType and package_of(value.__name__) == "cuelist":
                    return True
                if type(value) in (FunctionType, type) and _is_ours(value):
                    return True
    return False


def _is_ours(value: object) -> bool:
    return package_of(getattr(value, "__module__", "")) == "cuelist"
