"""Has XLA compile the rows ahead, in a process that is stopped at a deadline.

XLA takes minutes for some programs, and cannot be interrupted. So a child process compiles all rows
at once into JAX's cache on disk, and prints the name of each that is done. The benchmark then loads
only those. Meanwhile it leaves the GPU alone, since XLA times candidate kernels as it compiles.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any


@cache
def configured_jax() -> Any:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    folder = Path(gettempdir(), f"cuelist-benchmarks-xla-{os.getuid()}")
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return jax


def compile_ahead(names: Sequence[str], is_small: bool, seconds: float) -> frozenset[str]:
    """Return the names of the rows that XLA compiled in time."""
    if not names:
        return frozenset()
    command = [sys.executable, "-m", __name__, "small" if is_small else "full", *names]
    with TemporaryFile("w+") as output:
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, stdout=output, timeout=seconds, check=False)
        output.seek(0)
        done = frozenset(output.read().splitlines())
    if missing := [name for name in names if name not in done]:
        print(f"XLA did not compile within {seconds:g} s: {', '.join(missing)}", flush=True)
    return done


def main(size: str, *names: str) -> None:
    from benchmarks.gradients import gpt2, programs  # late, since they import this module

    is_small = size == "small"
    cases = {case.name: case for case in programs.cases(is_small)}
    configured_jax().devices()

    def compile_row(name: str) -> None:
        try:
            if name == gpt2.NAME:
                gpt2.compiled_by_xla(gpt2.TINY if is_small else gpt2.SMALL)
            else:
                programs.compiled_by_xla(cases[name])
        except Exception as error:
            print(f"XLA failed on {name}: {error!r:.200}", file=sys.stderr)
        else:
            print(f"{name}\n", end="", flush=True)  # one write, so that threads do not mix lines

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        pool.map(compile_row, names)


if __name__ == "__main__":
    main(*sys.argv[1:])
