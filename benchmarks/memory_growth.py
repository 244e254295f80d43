"""Runs many rounds of product, submit and wait, and fails if host or device memory grows."""

import argparse
import mmap
from pathlib import Path

import cuelist as cl
from cuelist._tools.cli import provenance
from cuelist._tools.tutorial.accuracy import TOLERANCE, Operands
from cuelist._tools.tutorial.shapes import NLP

READINGS = 10
MAX_HOST_GROWTH = 2**20  # at the default count, a leak of 12 bytes a round passes this


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=100_000)
    arguments = parser.parse_args()
    stretch = max(1, arguments.rounds // READINGS)

    with cl.Engine(arguments.device, seed=0) as engine:
        print(provenance.in_words(provenance.describe(engine)))
        print(f"{'rounds':>8} {'host RSS':>14} {'in use':>14} {'reserved':>14}  (bytes)")
        operands = Operands.draw(engine, NLP[0], signed=True)
        readings = []
        for reading in range(1, READINGS + 1):
            for _ in range(stretch):
                product = cl.matmul_nt(operands.a, operands.b)
                engine.wait(engine.submit())
            memory = engine.memory()
            readings.append((resident_bytes(), memory.in_use, memory.reserved))
            print(f"{reading * stretch:>8}", *(f"{size:>14,}" for size in readings[-1]), flush=True)
        error = operands.error_of(product)

    # The first stretch fills the caches, so growth counts from its end.
    host, in_use, reserved = (b - a for a, b in zip(readings[0], readings[-1], strict=True))
    print(f"{'growth':>8}", *(f"{size:>14,}" for size in (host, in_use, reserved)))
    is_flat = host <= MAX_HOST_GROWTH and in_use <= 0 and reserved <= 0
    print(f"Memory {'is flat' if is_flat else 'GROWS'}. Error of the last product: {error:.1e}.")
    return 0 if is_flat and error <= TOLERANCE else 1


if __name__ == "__main__":
    raise SystemExit(main())
