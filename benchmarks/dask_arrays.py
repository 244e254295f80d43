"""Products through Dask: a Gram matrix of data that fits no device, and one of resident chunks."""

from time import perf_counter, sleep
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np

import cuelist as cl
import cuelist.dask

GRAM_BYTES, COLUMNS, ROWS_PER_CHUNK = 200 * 10**9, 2048, 1 << 17
SIDE, CHUNK = 32768, 8192


def noise(shape: tuple[int, int], chunks: Any) -> Any:
    with dask.config.set({"array.backend": "cuelist"}):
        return da.random.default_rng(0).standard_normal(shape, chunks=chunks, dtype=np.float32)


def main() -> None:
    with cuelist.dask.cluster(1) as cluster, distributed.Client(cluster) as client:
        x = noise((GRAM_BYTES // 4 // COLUMNS, COLUMNS), (ROWS_PER_CHUNK, COLUMNS))
        began = perf_counter()
        gram = (x.T @ x).to_backend("numpy").compute()
        seconds, error = perf_counter() - began, np.abs(gram / len(x) - np.eye(COLUMNS)).max()
        (reserved,) = client.run(lambda: cl.current_engine().memory().reserved).values()
        print(f"Gram matrix of {x.nbytes / 1e9:.0f} GB: {seconds:.1f} s,", end=" ")
        print(f"{reserved / 1e9:.1f} GB on the device, {error:.0e} from the identity")

        distributed.wait(a := noise((SIDE, SIDE), CHUNK).persist())
        times = []
        for _ in range(3):  # the first compiles, and takes the memory
            began = perf_counter()
            distributed.wait(product := (a.T @ a).persist())
            times.append(perf_counter() - began)
            client.cancel(product)
            sleep(0.5)
    with cl.Engine() as engine:
        whole = cl.randn((SIDE, SIDE))
        plan = engine.capture(lambda: whole.T @ whole)
        alone = min(engine.submit(plan, timed=True).elapsed_ms for _ in range(2)) / 1e3
    print(f"{SIDE} cubed: {times[-1]:.2f} s in chunks of {CHUNK},", end=" ")
    print(f"{alone:.2f} s whole, ratio {alone / times[-1]:.2f}")


if __name__ == "__main__":
    main()
