"""The --json, --csv and --plot files. Their paths are checked before any work starts."""

from __future__ import annotations

import argparse
import csv
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from cuelist.engine.errors import ArgumentError

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", type=_writable, help="write the whole record")
    parser.add_argument("--csv", metavar="FILE", type=_writable, help="write the timings")
    parser.add_argument(
        "--plot", metavar="FILE", type=_plot_file, help="draw the timings (.png, .svg, .pdf)"
    )


def require_distinct(arguments: argparse.Namespace) -> None:
    paths = [path.resolve() for path in (arguments.json, arguments.csv, arguments.plot) if path]
    for path in paths:
        if paths.count(path) > 1:
            raise ArgumentError(f"Two outputs would be written to {path}. Give each its own file.")


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(_finite(record), indent=2) + "\n", "utf-8")


def write_csv(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)


def _finite(value: Any) -> Any:
    """JSON has no infinity, which is the error of a result with NaN in it."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _writable(text: str) -> Path:
    """Tries the path for real, but neither changes a file that exists nor leaves a new one."""
    name = os.path.expanduser(text)
    is_new = not os.path.exists(name)
    try:
        open(name, "ab").close()
        if is_new:
            os.remove(os.path.realpath(name))
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write {text!r}: {error.strerror}") from None
    return Path(name)


def _plot_file(text: str) -> Path:
    if Path(text).suffix.lower() not in PLOT_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{text!r} must end in {', '.join(PLOT_SUFFIXES)}")
    try:
        import_module("matplotlib")
    except ImportError as error:
        raise argparse.ArgumentTypeError(f"{error}. Run: pip install matplotlib") from None
    return _writable(text)
