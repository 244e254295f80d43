"""Times `import cuelist`, and a new process's first product with a cold and a warm kernel cache."""

import argparse
import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import time

import cuelist as cl
from cuelist._tools.cli import provenance

IMPORT = """
from time import perf_counter
began = perf_counter()
import cuelist
print(perf_counter() - began)
"""

# It prints the time of day, so that the parent counts the interpreter's start but not its exit.
FIRST_PRODUCT = """
import sys, time
import cuelist as cl
size = int(sys.argv[2])
with cl.Engine(sys.argv[1]):
    values = cl.matmul_nt(cl.full((size, size), 1.0), cl.full((size, size), 2.0)).numpy()
    print(time.time())
    if not (values == 2 * size).all():
        sys.exit("The product is wrong.")
"""


def printed_by(script: str, *arguments: str, cache: str) -> float:
    command = [sys.executable, "-c", script, *arguments]
    return float(subprocess.check_output(command, env={**os.environ, "CUELIST_CACHE_DIR": cache}))


def first_product(device: str, size: int, cache: str) -> float:
    began = time()
    return printed_by(FIRST_PRODUCT, device, str(size), cache=cache) - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--size", type=int, default=1024, help="M, N and K of the product")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    runs = []
    for _ in range(arguments.runs):
        with TemporaryDirectory() as cache:
            cold, warm = (first_product(arguments.device, arguments.size, cache) for _ in range(2))
            runs.append((printed_by(IMPORT, cache=cache), cold, warm))

    # Only now: a context held by this process would spare the others some of the driver's start.
    with cl.Engine(arguments.device) as engine:
        print(provenance.in_words(provenance.describe(engine)))
    labels = "import cuelist", "first product, cold cache", "first product, warm cache"
    for label, seconds in zip(labels, zip(*runs, strict=True), strict=True):
        each = ", ".join(f"{value:.3f}" for value in seconds)
        print(f"{label:<26} {median(seconds):.3f} s  (median of {each})")


if __name__ == "__main__":
    main()
