"""A stream of random values, and the draws from it on which all the distributions are built."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cuelist._array.coercion import real_number
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import as_number
from cuelist._random.parameters import Check, as_parameter, draw_shape
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DTypeError, ShapeError, StateError
from cuelist.engine.layout import Shape
from cuelist.engine.runtime import registry
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import (
    check_shape,
)
from cuelist.ops.random import record
from cuelist.ops.random.rejection import SAMPLERS

_PYTHON_NUMBERS = {int, float}


class Source:
    """The base of the generators. All of its state is one matrix, `_state`, on the device."""

    _state: Matrix

    @property
    def _stream(self) -> View:
        """The state, for a draw that is about to be recorded."""
        state = self._state._view
        if not state.runtime.recording:
            with registry.lock:
                current = registry.newest()
            if current and current.recording:
                raise StateError(
                    "This generator belongs to another engine, so it would draw only once, and "
                    "not at each replay. Make it while the recording engine is the current one."
                )
        return state

    @property
    def _default_float(self) -> DType:
        return self._state._view.runtime.default_float

    def _result(self, values: Matrix) -> Matrix:
        """Return a draw as the user gets it. Dask's generator overrides this to give a chunk."""
        return values if values.ndim else values[()]  # one value is a scalar, as in NumPy

    def _floats(self, name: str, shape: Shape, dtype: DType, *numbers: Any) -> Matrix:
        return Matrix(record.draw_floats(self._stream, name, shape, dtype, *numbers))

    def _exponentials(self, shape: Shape, dtype: DType) -> Matrix:
        """Draw standard exponential values, none of which is 0 in float32 or float64."""
        return self._floats("exponential", shape, dtype, 1.0)

    def _by_rejection(self, name: str, shape: Shape, dtype: DType, *parameters: Any) -> Matrix:
        """Draw with a rejection sampler, from two results of `as_parameter`."""
        sampler, operands = SAMPLERS[name], list[View | float]()
        # 1 is valid for every parameter. It stands in for a matrix, which the draw itself checks.
        on_host = [
            1.0 if isinstance(x, Matrix) else x.astype(float) if x.ndim else float(x)
            for x in parameters
        ]
        Check(np.logical_not(sampler.is_valid(*on_host)), sampler.requirement)
        for x in parameters:
            is_number = not isinstance(x, Matrix) and not x.ndim
            operands.append(float(x) if is_number else self._on_device(x)._view)
        return Matrix(record.draw_by_rejection(self._stream, name, shape, dtype, operands))

    def _on_device(self, x: Any, dtype: DType | None = None) -> Matrix:
        """Return a matrix as it is, or copy an array to the generator's engine."""
        if isinstance(x, Matrix):
            return x if dtype is None else x.astype(dtype, copy=False)
        return asarray(x, dtype, engine=self._state.engine)

    def _with_float_type(self, **given: Any) -> tuple[DType, list[Any]]:
        """Return the type of the result, and the parameters as `as_parameter` gives them.

        It is the default float, unless a parameter is a float64 array or matrix.
        """
        dtype, parameters = self._default_float, []
        for name, value in given.items():
            parameters.append(x := as_parameter(value, name))
            if hasattr(value, "dtype") and as_number(value) is None and x.dtype == dtypes.float64:
                dtype = dtypes.float64
        return dtype, parameters

    def _in_floats(self, **given: Any) -> tuple[DType, list[Any]]:
        """Like `_with_float_type`, but the parameters are converted to that type."""
        if _PYTHON_NUMBERS.issuperset(map(type, given.values())):  # the common case, more quickly
            dtype = self._default_float
            return dtype, [dtype.type(real_number(x, name)) for name, x in given.items()]
        dtype, parameters = self._with_float_type(**given)
        return dtype, [x if x.dtype == dtype else x.astype(dtype) for x in parameters]

    def _standard(
        self,
        draw: Callable[[Shape, DType], Matrix],
        size: Any,
        dtype: Any,
        out: Any,
        *parameters: Any,
    ) -> Matrix:
        """Settle the shape and the type for a method that takes `dtype` and `out`, and draw."""
        if out is not None:
            if not isinstance(out, Matrix | np.ndarray):
                raise DTypeError(f"out is a matrix or an array; got {out!r:.60}.")
            if size is not None and check_shape(size) != out.shape:
                raise ShapeError(f"out has the shape {out.shape}, but size is {size}.")
            if dtype is not None and (dtype := dtypes.resolve(dtype)) != out.dtype:
                raise DTypeError(f"out has the type {out.dtype}, but dtype is {dtype}.")
            size, dtype = out.shape, out.dtype
        dtype = self._default_float if dtype is None else dtypes.resolve(dtype)
        if dtype not in dtypes.FLOATS:
            raise DTypeError(f"This distribution makes floats, not {dtype.name}. Use integers().")
        values = draw(draw_shape(size, *parameters), dtype)
        if out is None:
            return self._result(values)
        out[...] = values
        return out  # type: ignore[no-any-return]
