"""Loops on the device, and users' own kernels."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, runtime_among
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.launch import KernelSource
from cuelist.engine.python_state.watch import Watch
from cuelist.engine.runtime.runtime import View
from cuelist.ops.custom import record as user_kernel
from cuelist.ops.custom.operation import Definition
from cuelist.ops.custom.signature import parameters_of
from cuelist.ops.elementwise.record import Operand
from cuelist.ops.loop import record as loop


def while_loop(
    cond: Callable[..., Matrix],
    body: Callable[..., Sequence[Matrix]],
    state: Sequence[Matrix],
    *,
    max_steps: int,
) -> tuple[tuple[Matrix, ...], Matrix]:
    """Repeats `state = body(*state)` while `cond(*state)`, on the device. Gives state and steps.

    `cond` and `body` are called once, to record. The loop works on a copy of `state`, and stops
    quietly after `max_steps`.
    """
    if not isinstance(max_steps, Integral) or not 0 <= max_steps < 2**63:
        raise ArgumentError(f"max_steps is an integer from 0 to 2**63 - 1; got {max_steps!r}.")
    if not callable(cond) or not callable(body):
        raise ArgumentError("cond and body are functions of the state's matrices.")
    initial = _views(state, "state must be")

    def test(views: Sequence[View]) -> View:
        holds = cond(*map(Matrix, views))
        if not isinstance(holds, Matrix):
            raise DTypeError(f"cond must give a 0-d bool matrix; it gave {holds!r}.")
        return holds._view

    def turn(views: Sequence[View]) -> list[View]:
        return _views(body(*map(Matrix, views)), "body must give")

    watch = Watch("The while_loop", [("body", body), ("cond", cond)])
    final, steps = loop.while_loop(runtime_among(state), test, turn, initial, int(max_steps), watch)
    return tuple(map(Matrix, final)), Matrix(steps)


def _views(state: object, demand: str) -> list[View]:
    if not isinstance(state, tuple | list):
        raise ArgumentError(f"{demand} a tuple of matrices, such as (x,); got a {type(state)}.")
    for item in state:
        if not isinstance(item, Matrix):
            raise DTypeError(f"{demand} a tuple of matrices; it holds a {type(item)}.")
    return [matrix._view for matrix in state]


def _are_texts(values: object) -> bool:
    return isinstance(values, tuple | list) and all(isinstance(value, str) for value in values)


class Kernel:
    """The `__global__` function `name` in CUDA C++ `source`, or an instance such as `scale<float>`.

    A const pointer is read; any other is read and written. On the CPU, `reference(*args)` runs
    in its place, on NumPy views of the matrices.
    """

    def __init__(
        self,
        source: str,
        name: str,
        *,
        reference: Callable[..., object] | None = None,
        headers: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
    ) -> None:
        if not isinstance(source, str) or not isinstance(name, str):
            raise ArgumentError(
                "Kernel takes the source as text, and the name of a function in it."
            )
        if reference is not None and not callable(reference):
            raise ArgumentError(f"reference is a function; got {reference!r}.")
        headers = {} if headers is None else headers
        if not isinstance(headers, Mapping) or not _are_texts([*headers, *headers.values()]):
            raise ArgumentError(f"headers maps names to text; got {headers!r:.60}.")
        if not _are_texts(options):
            raise ArgumentError(f"options is a list of NVRTC's options; got {options!r:.60}.")
        texts = tuple([(path, text.removeprefix("\ufeff")) for path, text in headers.items()])
        kernel = KernelSource(name, source.removeprefix("\ufeff"), False, texts, tuple(options))
        self._definition = Definition(kernel, parameters_of(kernel), reference)

    @property
    def name(self) -> str:
        return self._definition.source.name

    def __call__(self, grid: Any, block: Any, *args: Any, shared_bytes: int = 0) -> None:
        """Records a launch. `grid` and `block` have 1 to 3 sizes, with x first."""
        arguments = [self._argument(value) for value in args]
        runtime = runtime_among(args)
        user_kernel.launch(runtime, self._definition, grid, block, arguments, shared_bytes)

    def __repr__(self) -> str:
        parameters = ", ".join(parameter.text for parameter in self._definition.parameters)
        return f"<Kernel {self.name}({parameters})>"

    def _argument(self, value: Any) -> Operand:
        operand = value._view if isinstance(value, Matrix) else as_number(value)
        if operand is None:
            raise DTypeError(f"{self.name} takes matrices and numbers; got a {type(value)}.")
        return operand
