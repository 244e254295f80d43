"""Principal components of data that is larger than the memory of its Dask workers."""

import argparse
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np

import cuelist.dask

CHUNK_BYTES = 256 << 20


def samples(rows: int, columns: int) -> Any:
    """Noise, and three planted directions of spread 8, 4 and 2. No chunk exists until used."""
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(columns, 3))).Q.T
    height = min(CHUNK_BYTES // (4 * columns), -(-rows // 8))
    with dask.config.set({"array.backend": "cuelist"}):
        generator = da.random.default_rng(0)
        noise, weights = (
            generator.standard_normal((rows, n), chunks=(height, n), dtype=np.float32)
            for n in (columns, 3)
        )
    return noise + weights @ (directions * [[8], [4], [2]]).astype(np.float32)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=200, help="of float32 data")
    parser.add_argument("--columns", type=int, default=1024)
    parser.add_argument("--workers", type=int, help="by default, one for each GPU")
    options = parser.parse_args(arguments)
    if options.columns < 4 or (rows := int(options.gigabytes * 1e9 / 4 / options.columns)) < 2:
        parser.error("the data needs at least 2 rows and 4 columns")

    with cuelist.dask.cluster(options.workers) as cluster, distributed.Client(cluster) as client:
        x = samples(rows, options.columns)
        futures = client.compute([part.to_backend("numpy") for part in (x.T @ x, x.mean(0))])
        distributed.progress(futures)
        gram, mean = client.gather(futures)
    variances = np.linalg.eigvalsh((gram - rows * np.outer(mean, mean)) / (rows - 1))
    print(f"\n{x.nbytes / 1e9:.3g} GB; the spread along the first four components:")
    print(*np.sqrt(variances[::-1][:4]).round(2))


if __name__ == "__main__":
    main()
