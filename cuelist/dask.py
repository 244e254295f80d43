"""A Dask cluster whose workers keep chunks on their devices. It needs the extra ``dask``."""

from logging import WARNING
from typing import Any

try:
    import dask
    import distributed
except ImportError as error:
    raise ImportError('cuelist.dask needs Dask: pip install "cuelist[dask]".') from error

from cuelist._dask.worker import dask_setup, spilling_store  # noqa: F401 (for --preload)
from cuelist.engine.devices.discovery import survey
from cuelist.ops.checks import integer

__all__ = ["cluster"]

CPU_WORKERS = 2
SHARE_FOR_RESULTS = 0.5  # of a device; the rest is for the task that runs


def cluster(
    workers: int | None = None, *, device_memory: int | str | None = None, **options: Any
) -> Any:
    """Start a cluster on this machine, with a worker process for each GPU.

    Parameters
    ----------
    workers
        How many workers to start. By default one for each GPU, or two on the CPU if there is none.
        If there are more workers than GPUs, they share them.
    device_memory
        How many bytes of results each worker keeps on its device, as a number or as text such as
        "20 GB". It moves the rest to the host. By default, half of its share of the GPU.
    **options
        Passed on to Dask's scheduler.

    Returns
    -------
    distributed.SpecCluster
        The running cluster. Connect to it with ``distributed.Client``, and close it when done.

    Notes
    -----
    Each worker imports the main module, so a script must call this under
    ``if __name__ == "__main__":``.

    Examples
    --------
    >>> import dask.array as da
    >>> import distributed
    >>> with cl.dask.cluster(workers=1) as cluster, distributed.Client(cluster):
    ...     x = da.from_array(np.arange(6), chunks=3).to_backend("cuelist")
    ...     print((x * x).to_backend("numpy").compute())
    [ 0  1  4  9 16 25]
    """
    devices = survey()
    names = list(devices)
    default = CPU_WORKERS if names == ["cpu"] else len(names)
    count = default if workers is None else integer(workers, "workers", 1)
    placed, specifications = [names[number % len(names)] for number in range(count)], {}
    for number, name in enumerate(placed):
        settings: dict[str, Any] = {
            "nthreads": 1,
            "preload": [__name__],
            "env": {"CUELIST_DEVICE": name},
        }
        if name != "cpu" or device_memory is not None:  # else Dask spills to disk by itself
            share = devices[name] * SHARE_FOR_RESULTS / placed.count(name)
            limit = dask.utils.parse_bytes(share if device_memory is None else device_memory)
            settings |= {"data": (spilling_store, {"device_bytes": limit}), "memory_limit": 0}
        else:
            settings["memory_limit"] = devices[name] // count
        specifications[number] = {
            "cls": distributed.Nanny,
            "options": settings | {"host": "127.0.0.1", "silence_logs": WARNING},
        }
    scheduler = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0", **options}
    return distributed.SpecCluster(
        specifications, {"cls": distributed.Scheduler, "options": scheduler}, silence_logs=WARNING
    )
