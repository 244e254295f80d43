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
    """Repeat ``state = body(*state)`` while ``cond(*state)`` holds, without leaving the device.

    The loop is recorded like any other operation, inside a capture or outside one. ``cond`` and
    ``body`` are each called only once, to record what they do.

    Parameters
    ----------
    cond
        A function of the state's matrices that returns a 0-d bool matrix. It is tested before
        each step.
    body
        A function of the state's matrices that returns a tuple of the next ones, with the same
        shapes and types. It may also write in place to matrices from outside the loop. A matrix
        that it makes can leave the loop only through the state.
    state
        A tuple or list of the initial matrices. The loop works on copies of them.
    max_steps
        The most steps to take, from 0 to ``2**63 - 1``. Reaching it is not an error.

    Returns
    -------
    state : tuple of Matrix
        The state after the last step.
    steps : Matrix
        The number of steps taken, as a 0-d int64 matrix. Compare it with ``max_steps`` to learn
        whether the loop was cut short.

    Raises
    ------
    ShapeError, DTypeError
        If ``cond`` does not give a 0-d bool, or ``body`` changes a shape or a type.
    StateError
        If ``cond`` or ``body`` reads a matrix on the host, waits for the device, or changes
        Python state that the later steps would have to change too.

    Examples
    --------
    >>> (x,), steps = cl.while_loop(
    ...     lambda x: x < 100, lambda x: (x * 2,), (cl.asarray(1),), max_steps=50
    ... )
    >>> int(x), int(steps)
    (128, 7)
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
    """Return the views of a loop's state. ``demand`` begins the message if it is malformed."""
    if not isinstance(state, tuple | list):
        raise ArgumentError(f"{demand} a tuple of matrices, such as (x,); got a {type(state)}.")
    for item in state:
        if not isinstance(item, Matrix):
            raise DTypeError(f"{demand} a tuple of matrices; it holds a {type(item)}.")
    return [matrix._view for matrix in state]


def _are_texts(values: object) -> bool:
    return isinstance(values, tuple | list) and all(isinstance(value, str) for value in values)


class Kernel:
    """A CUDA kernel of your own, whose launches are ordered, captured and replayed like any other.

    Call it as ``kernel(grid, block, *args, shared_bytes=0)`` to record a launch.

    Parameters
    ----------
    source
        CUDA C++ source text.
    name
        The name of a ``__global__`` function in it, or of an instance of a template, such as
        ``"scale<float, 4>"``.
    reference
        A function that runs in the kernel's place on the CPU. It gets the launch's arguments,
        with NumPy views for the matrices, and writes its results into them. Without one, a
        launch on the CPU raises ``ArgumentError``.
    headers
        The text of your own header files, by the names that ``source`` includes them under.
    options
        Further options for NVRTC, the compiler.

    Notes
    -----
    The engine takes a ``const`` pointer to be only read, and any other to be read and written. It
    orders work by that alone, so never cast ``const`` away. Nothing checks the indices that the
    kernel computes.

    Examples
    --------
    >>> source = '''
    ... extern "C" __global__ void scale(float* x, float factor, int count) {
    ...     int i = blockIdx.x * blockDim.x + threadIdx.x;
    ...     if (i < count) x[i] *= factor;
    ... }'''
    >>> def on_cpu(x, factor, count):
    ...     x[:count] *= factor
    >>> scale = cl.Kernel(source, "scale", reference=on_cpu)
    >>> x = cl.ones(3)
    >>> scale(1, 32, x, 2.0, x.size)
    >>> x.tolist()
    [2.0, 2.0, 2.0]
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
        """The name of the ``__global__`` function, as it was given.

        Examples
        --------
        >>> cl.Kernel("__global__ void nothing() {}", "nothing").name
        'nothing'
        """
        return self._definition.source.name

    def __call__(self, grid: Any, block: Any, *args: Any, shared_bytes: int = 0) -> None:
        """Record a launch of the kernel. It returns nothing: results are written to the arguments.

        Parameters
        ----------
        grid, block : int or tuple of int
            The number of blocks, and of threads in each. Each has 1 to 3 sizes, with x first.
        *args : Matrix or number
            One for each parameter of the kernel. A pointer takes a contiguous matrix of its type.
            ``void*`` takes any type, and ``unsigned short*`` also takes the bits of 16-bit floats.
            Other parameters take Python numbers.
        shared_bytes
            The dynamic shared memory of each block, in bytes.

        Raises
        ------
        ArgumentError, DTypeError
            If the arguments do not match the kernel's parameters, or the launch exceeds the
            device's limits.
        CompileError
            If the source does not compile. The message holds the compiler's log.
        """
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
