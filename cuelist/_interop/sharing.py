"""Matrices over the memory of other libraries' tensors."""

from typing import Any

from cuelist._array import dlpack
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import engine_for, runtime_of
from cuelist.engine.engine import Engine
from cuelist.ops.checks import flag


def from_dlpack(
    source: Any, *, engine: Engine | None = None, device: Any = None, copy: bool | None = None
) -> Matrix:
    """A matrix that shares the memory of another library's tensor on the engine's device."""
    engine = engine_for(engine, device)
    dlpack.check_tensor(source)
    if flag(copy, "copy"):
        return asarray(source, engine=engine, copy=True)
    if isinstance(source, Matrix) and engine in (None, source.engine):
        return asarray(source, copy=False)[...]
    return Matrix(dlpack.share(source, runtime_of(engine)))
