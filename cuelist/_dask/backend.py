"""The entry point of Dask's array backend. Importing this registers chunks with Dask."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array import backends, dispatch
from dask.base import normalize_token
from dask.sizeof import sizeof
from dask.utils import Dispatch

import cuelist as cl
from cuelist._dask import random
from cuelist._dask.chunk import Chunk, as_chunk

to_cuelist = Dispatch("to_cuelist")
to_cuelist.register((np.ndarray, np.generic, cl.Matrix), as_chunk)


def _through_chunks(function: Any, first: Any, *rest: Any, **options: Any) -> Any:
    """Calls a NumPy function with its first argument as chunks, so that it stays on the device.

    A user's own function may have returned plain matrices, which NumPy would read on the host.
    """
    first = list(map(as_chunk, first)) if isinstance(first, list | tuple) else as_chunk(first)
    return function(first, *rest, **options)


da.register_chunk_type(Chunk)
dispatch.to_numpy_dispatch.register(cl.Matrix, cl.Matrix.numpy)
dispatch.concatenate_lookup.register(cl.Matrix, partial(_through_chunks, np.concatenate))
dispatch.tensordot_lookup.register(cl.Matrix, partial(_through_chunks, np.tensordot))
dispatch.einsum_lookup.register(cl.Matrix, np.einsum)
dispatch.percentile_lookup.register(cl.Matrix, dispatch.percentile_lookup.dispatch(np.ndarray))
sizeof.register(cl.Matrix, lambda x: x._view.layout.distinct.nbytes)
normalize_token.register(cl.Matrix, lambda x: (type(x).__name__, normalize_token(x.numpy())))


@dispatch.numel_lookup.register(cl.Matrix)
def _count(x: cl.Matrix, **options: Any) -> Any:
    """Counts the elements that a reduction takes in, from the shape alone."""
    return as_chunk(dispatch.numel_lookup(np.broadcast_to(False, x.shape), **options))


def _created(value: Any, shape: Any, *, dtype: Any = None, meta: Any = None, **options: Any) -> Any:
    """Makes a Dask array whose chunks are filled with `value` on the device."""
    dtype = np.dtype(np.asarray(value).dtype if dtype is None else dtype)
    numpy = backends.array_creation_dispatch.dispatch("numpy")
    if meta is not None and not isinstance(meta, cl.Matrix):  # the caller wants other chunks
        return numpy.full(shape, value, dtype=dtype, meta=meta, **options)
    # NumPy's blocks only supply the shapes. They are broadcast views, so they take no memory.
    blocks = numpy.empty(shape, dtype=dtype, **options)
    meta = as_chunk(np.empty((0,) * blocks.ndim, dtype))
    return blocks.map_blocks(_filled_like, value, dtype=dtype, meta=meta)


def _filled_like(block: Any, value: Any) -> Chunk:
    return as_chunk(cl.full(block.shape, value, block.dtype))


class Backend(backends.ArrayBackendEntrypoint):
    """What Dask calls to create arrays with cuelist's chunks, and to convert others to them."""

    RandomState = random.RandomState
    default_bit_generator = random.BitGenerator

    full = staticmethod(lambda shape, fill_value, **options: _created(fill_value, shape, **options))
    ones = staticmethod(partial(_created, 1.0))
    zeros = empty = staticmethod(partial(_created, 0.0))

    @staticmethod
    def arange(*bounds: Any, like: Any = None, **options: Any) -> Any:
        numpy = backends.array_creation_dispatch.dispatch("numpy")
        return numpy.arange(
            *bounds, like=as_chunk(np.empty(0)) if like is None else like, **options
        )

    @classmethod
    def to_backend_dispatch(cls) -> Dispatch:
        return to_cuelist

    @classmethod
    def to_backend(cls, data: Any, **options: Any) -> Any:
        if isinstance(data._meta, Chunk) and not options:
            return data
        meta = as_chunk(np.empty((0,) * data.ndim, data.dtype))
        return data.map_blocks(as_chunk, dtype=data.dtype, meta=meta, **options)
