"""What `cuelist lab` prints."""

import sys
import textwrap
from collections.abc import Sequence

import numpy as np

from cuelist._tools.lab.cell import Cell, time_text
from cuelist._tools.lab.findings import findings
from cuelist._tools.terminal import Column, print_table
from cuelist.engine.dtypes import Array

_METHOD = Column("label", "method")
_EXTRAPOLATED = "~ extrapolated from the first rows or columns of C at that size; --full runs all."


def print_matrix(name: str, values: Array) -> None:
    text = np.array2string(values, sys.maxsize, formatter={"float_kind": "{:4g}".format})
    print(f"\n{name} =\n{text}")


def print_product(cells: Sequence[Cell], not_run: Sequence[str]) -> None:
    columns = (
        _METHOD,
        Column("time", "time", "s"),
        Column("gflops", "GFLOP/s", ",.3f"),
        Column("share", "share of C", ".2%"),
        Column("error", "error", ".1e"),
    )
    rows = [{**cell.record(), "label": cell.label, "time": _time(cell)} for cell in cells]
    blank = dict.fromkeys(column.key for column in columns)
    rows += [{**blank, "label": f"GPU {name}", "time": "not run"} for name in not_run]
    print_table("Time of one product in float64", columns, rows)
    _print_notes(cells, not_run)


def print_squares(cells: Sequence[Cell], not_run: Sequence[str]) -> None:
    sizes = list(dict.fromkeys(str(cell.shape[1]) for cell in cells))
    rows: dict[str, dict[str, object]] = {}
    for cell in cells:  # the largest size comes last, and leaves its rate
        rate = cell.gflops and f"{'~' * cell.extrapolated}{cell.gflops:,.2f}"
        rows.setdefault(cell.label, {}).update({str(cell.shape[1]): _time(cell), "rate": rate})
    rows |= {f"GPU {name}": {**dict.fromkeys(sizes, "not run"), "rate": None} for name in not_run}
    columns = (
        _METHOD,
        *(Column(size, f"N = {size}", "s") for size in sizes),
        Column("rate", f"GFLOP/s at {sizes[-1]}", "s"),
    )
    records = [{"label": label, **row} for label, row in rows.items()]
    print_table("Time of one N x N product in float64", columns, records)
    _print_notes(cells, not_run)
    print()
    for finding in findings(cells):
        print(textwrap.fill(finding, 100, initial_indent="- ", subsequent_indent="  "))


def _time(cell: Cell) -> str:
    return "~" * cell.extrapolated + time_text(cell.seconds) if cell.seconds else "FAILED"


def _print_notes(cells: Sequence[Cell], not_run: Sequence[str]) -> None:
    print()
    if any(cell.extrapolated for cell in cells):
        print(_EXTRAPOLATED)
    if not_run:
        print("No GPU is in use; `cuelist info` lists this machine's devices.")
    failed = [cell for cell in cells if not cell.ok]
    for cell in failed:
        print(f"FAILED: {cell.label} at M, N, K = {cell.shape} has an error of {cell.error:.1e}.")
    if not failed:
        print("All checks passed.")
