"""Multiply matrices by naive loops, ddot, daxpy and dgemm, on CPU and GPU; check and time each."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import cuelist as cl
from cuelist._tools.cli import files, provenance
from cuelist._tools.lab import tables
from cuelist._tools.lab.cell import Cell
from cuelist._tools.lab.findings import findings
from cuelist._tools.lab.problem import LabProblem, Shape, elements_in
from cuelist._tools.terminal import with_progress
from cuelist.engine.devices.cpu.device import host_memory_bytes, processor_name

SIZES = (100, 500, 1000, 2000, 5000)
LARGEST_SIZE = 2**31 - 1  # BLAS counts in 32 bits
LARGEST_PRINTED = 10
HOST_COPIES = 3  # row-major, column-major, and the CPU engine's
GPU_METHODS = ("naive", "ddot", "daxpy", "dgemm")
DEFAULT_FILE = Path("cuelist-lab")


class _NamedShape(NamedTuple):
    name: str
    shape: Shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shape", nargs="*", metavar="M N K", help="A is M x N, and B is N x K")
    parser.add_argument(
        "--table",
        action="store_true",
        help=f"time squares; writes {DEFAULT_FILE}.json, .csv and .png unless a file is named",
    )
    parser.add_argument(
        "--sizes", nargs="+", metavar="N", help=f"of the squares ({' '.join(map(str, SIZES))})"
    )
    parser.add_argument("--full", action="store_true", help="extrapolate nothing; can take hours")
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    files.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    shapes = _shapes(arguments)
    files.require_distinct(arguments)
    if arguments.table and not (arguments.json or arguments.csv or arguments.plot):
        paths = map(DEFAULT_FILE.with_suffix, (".json", ".csv", ".png"))
        arguments.json, arguments.csv, arguments.plot = paths
    _require_host_memory(shapes[-1])
    _require_modules("numba", "scipy.linalg", "matplotlib")
    with cl.Engine(arguments.device) as engine:
        origin = {**provenance.describe(engine), "cpu": processor_name()}
        if engine.device != "cpu":
            _require_modules("nvmath.bindings.cublas")
            _require_gpu_memory(engine, shapes[-1])
        print(provenance.in_words(origin))
        cells = list(_measure(engine, shapes, arguments))
        not_run = GPU_METHODS if engine.device == "cpu" else ()
    try:
        written = _write_files(arguments, origin, cells, not_run)
    finally:  # a full disk must not cost the table, nor a closed pipe the files
        (tables.print_squares if arguments.table else tables.print_product)(cells, not_run)
    if written:
        print(f"\nWrote {', '.join(map(str, written))}.")
    return 0 if all(cell.ok for cell in cells) else 1


def _shapes(arguments: argparse.Namespace) -> list[Shape]:
    """From the smallest to the largest."""
    if arguments.table:
        if arguments.shape:
            raise cl.ArgumentError("--table takes no M N K. Choose its squares with --sizes.")
        return [(n, n, n) for n in sorted(set(_sizes(arguments.sizes or SIZES)))]
    if arguments.sizes or arguments.plot:
        raise cl.ArgumentError("--sizes and --plot need --table.")
    sizes = _sizes(arguments.shape) if arguments.shape else []
    if len(sizes) != 3:
        raise cl.ArgumentError(
            f"Give three sizes, as in `cuelist lab 5 5 5`, or --table; got {sizes or 'none'}."
        )
    return [(sizes[0], sizes[1], sizes[2])]


def _sizes(words: Sequence[object]) -> list[int]:
    """Spaces, commas or an x may part them."""
    sizes = []
    for word in re.split(r"[\s,xX\u00d7]+", " ".join(map(str, words)).strip(" ,")):
        if not re.fullmatch(r"\+?\d+(_\d+)*", word) or not 1 <= float(word) <= LARGEST_SIZE:
            raise cl.ArgumentError(f"A size is an integer from 1 to {LARGEST_SIZE}; got {word!r}.")
        sizes.append(int(word))
    return sizes


def _require_host_memory(shape: Shape) -> None:
    needed = HOST_COPIES * 8 * elements_in(shape)
    present = host_memory_bytes()
    if needed > present:
        raise cl.ArgumentError(
            f"M, N, K = {shape} needs {needed / 2**30:,.1f} GiB of memory, and this machine has "
            f"{present / 2**30:,.1f} GiB."
        )


def _require_gpu_memory(engine: cl.Engine, shape: Shape) -> None:
    """Tries it, since other programs may hold some. A column-major C is copied to be read."""
    try:
        _held = cl.zeros(elements_in(shape) + shape[0] * shape[2], cl.float64, engine=engine)
        engine.wait(engine.submit())
    except cl.OutOfMemoryError as error:
        raise cl.ArgumentError(f"M, N, K = {shape} does not fit in GPU memory. {error}") from None


def _require_modules(*names: str) -> None:
    try:
        for name in names:
            import_module(name)
    except ImportError as error:
        raise cl.ArgumentError(f"{error}. Run: pip install 'cuelist[lab]'") from None


def _measure(
    engine: cl.Engine, shapes: Sequence[Shape], arguments: argparse.Namespace
) -> Iterator[Cell]:
    from cuelist._tools.lab.measure import Trial
    from cuelist._tools.lab.methods import available

    steps = [_NamedShape(f"A of {m} x {n} by B of {n} x {k}", (m, n, k)) for m, n, k in shapes]
    with available(engine) as methods:
        for step in with_progress("multiplying", steps):
            problem = LabProblem.draw(step.shape)
            is_printed = not arguments.table and max(step.shape) <= LARGEST_PRINTED
            if is_printed:
                tables.print_matrix("A", problem.a)
                tables.print_matrix("B", problem.b)
            for method in methods:
                yield (cell := Trial(method, problem).measure(full=arguments.full))
                if is_printed:
                    tables.print_matrix(f"C by {cell.label}", Trial(method, problem).product())


def _write_files(
    arguments: argparse.Namespace,
    origin: dict[str, str | None],
    cells: Sequence[Cell],
    not_run: Sequence[str],
) -> list[Path]:
    records, written = [cell.record() for cell in cells], []
    if arguments.json:
        absent = [{"method": name, "device": "cuda"} for name in not_run]
        found = findings(cells) if arguments.table else []
        lists = {"cells": records, "not_run": absent, "findings": found}
        files.write_json(arguments.json, {**origin, **lists})
        written.append(arguments.json)
    if arguments.csv:
        files.write_csv(arguments.csv, list(records[0]), records)
        written.append(arguments.csv)
    if arguments.plot and any(cell.ok for cell in cells):
        from cuelist._tools.lab.plot import draw

        processors = dict.fromkeys(str(origin[key]) for key in ("cpu", "device_name"))
        draw(cells, f"N x N products in float64\n{' and '.join(processors)}").savefig(
            arguments.plot
        )
        written.append(arguments.plot)
    return written
