"""Fits the nests' cost model to times from benchmarks/tune_schedules.py. It needs SciPy, not a GPU.

    python -m benchmarks.fit_schedules times.pickle

It prints the defaults for ops/codegen/schedules/cost.py.
"""

import argparse
import pickle
from collections import defaultdict
from pathlib import Path

from benchmarks.fitting import H100, fit
from cuelist.ops.codegen.schedules.cost import FITTED, microseconds
from cuelist.ops.codegen.schedules.resource_usage import ResourceUsage, UsageCounter
from cuelist.ops.codegen.schedules.structure import Structure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path, nargs="+")
    runs: dict[str, list[tuple[ResourceUsage, float]]] = defaultdict(list)
    for path in parser.parse_args().times:
        for name, nest, tiling, time in pickle.loads(path.read_bytes()):
            structure = Structure(nest, [dimension.axes for dimension in tiling.dimensions])
            if usage := UsageCounter(structure, H100).usage_of(tiling):
                runs[name].append((usage, time))
    fit(FITTED, runs, lambda _, usage, rates: microseconds(usage, H100, rates), rounds=40)


if __name__ == "__main__":
    main()
