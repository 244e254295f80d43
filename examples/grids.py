"""2-D and 3-D grids of threads. The kernels, in grids.cu, label each element with its place."""

from math import ceil, prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cuelist as cl

SOURCE = Path(__file__).with_suffix(".cu").read_text()
BLOCK = (16, 16)
MAX_GRID_Y = 65535
UNTOUCHED = -1


def labels(shape: tuple[int, ...]) -> NDArray[np.int64]:
    """What the kernels should write: each index takes two more decimal digits."""
    places = np.indices(shape)
    return np.tensordot(100 ** np.arange(len(shape))[::-1], places, 1)


def label_on_cpu(memory: NDArray[np.int32], *shape: int) -> None:
    memory[: prod(shape)] = labels(shape).ravel()


def grid_over(shape: tuple[int, ...], block: tuple[int, ...]) -> tuple[int, ...]:
    """Enough whole blocks to cover the shape. A shape ends with x, but a grid starts with it."""
    return tuple(ceil(size / step) for size, step in zip(reversed(shape), block, strict=True))


def launch(
    name: str, shape: tuple[int, ...], grid: tuple[int, ...], block: tuple[int, ...]
) -> cl.Matrix:
    """Gives the kernel twice the memory that it needs, to see that it stays in the first half."""
    size = prod(shape)
    memory = cl.full(2 * size, UNTOUCHED, cl.int32)
    cl.Kernel(SOURCE, name, reference=label_on_cpu)(grid, block, memory, *shape)
    result = memory[:size].reshape(shape)
    if (memory[size:].numpy() != UNTOUCHED).any():
        raise SystemExit(f"{name} wrote past the end of its matrix.")
    if not np.array_equal(result.numpy(), labels(shape)):
        raise SystemExit(f"{name} wrote wrong labels.")
    return result


def row_major_indexing() -> None:
    matrix = launch("label_2d", (3, 4), (1, 1), BLOCK)
    print(f"\n1. Each thread of a 2-D block writes 100 * row + column:\n{matrix.numpy()}")
    print(f"In memory the rows follow one another:\n{matrix.numpy().ravel()}")
    print("So (row, column) is at row * columns + column.")


def bounds_check() -> None:
    shape = 50, 50
    grid = grid_over(shape, BLOCK)
    launch("label_2d", shape, grid, BLOCK)
    threads = prod(grid) * prod(BLOCK)
    print(f"\n2. A matrix of {shape} under blocks of {BLOCK} needs a grid of {grid}.")
    print(f"Of its {threads} threads, the bounds check stops {threads - prod(shape)}.")
    print("Every element is right, and the memory after the matrix is untouched.")


def three_dimensions() -> None:
    shape, block = (5, 20, 50), (16, 8, 2)
    grid = grid_over(shape, block)
    stack = launch("label_3d", shape, grid, block)
    print(f"\n3. A stack of {shape} under blocks of {block} needs a grid of {grid}: x comes first.")
    print("(layer, row, column) is at (layer * rows + row) * columns + column.")
    print(f"The element (4, 19, 49) holds {stack[4, 19, 49].item()}.")


def more_rows_than_a_grid() -> None:
    shape = MAX_GRID_Y * BLOCK[1] + 1000, 2
    across, down = grid_over(shape, BLOCK)
    print(f"\n4. A matrix of {shape} would need a grid of {across, down}, which is refused:")
    try:
        launch("label_2d", shape, (across, down), BLOCK)
    except cl.ArgumentError as refusal:
        print(f"   {refusal}")
    matrix = launch("label_tall", shape, (across, MAX_GRID_Y), BLOCK)
    print(
        f"With a grid of {across, MAX_GRID_Y} and a loop in the kernel, some threads take two rows."
    )
    print(f"The last row holds {matrix[-1].tolist()}.")


def main(device: str = "auto") -> None:
    with cl.Engine(device) as engine:
        print(f"On {engine.device_name}.")
        if engine.device == "cpu":
            print("A CPU cannot run the kernels, so a NumPy function takes their place.")
        row_major_indexing()
        bounds_check()
        three_dimensions()
        more_rows_than_a_grid()


if __name__ == "__main__":
    main()
