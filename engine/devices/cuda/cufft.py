"""cuFFT's plans, through the low-level bindings of nvmath-python."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import ClassVar

from cuelist.engine.devices.cuda import libraries
from cuelist.engine.devices.cuda.library_call import LibraryPlan
from cuelist.engine.errors import DeviceError, OutOfMemoryError
from cuelist.engine.layout import Shape

INSTALL = 'Install it with pip install "cuelist[fft]"'

try:
    from nvmath.bindings import cufft
except ImportError as error:
    raise DeviceError(
        f"Fourier transforms need cuFFT on a GPU. {INSTALL}.", "DEVICE_NOT_FOUND"
    ) from error

ALLOC_FAILED = 2  # a cufftResult

# A length with a larger prime factor takes Bluestein's algorithm. We estimate the tables for that
# as a chirp and its padded transform: up to 5 numbers of 16 bytes for each element.
LARGEST_RADIX, BLUESTEIN_BYTES = 127, 80


class CufftPlan(LibraryPlan):
    """A batch of transforms. The arguments are those of cufftMakePlanMany64.

    `source` and `result` each have the extents of the array in which one transform's data are
    embedded, the stride between elements, and the distance between transforms. Empty extents stand
    for cuFFT's basic layout, which is contiguous.
    """

    name: ClassVar = "cuFFT"
    failure: ClassVar = cufft.cuFFTError

    def __init__(
        self,
        lengths: Shape,
        source: tuple[Shape, int, int],
        result: tuple[Shape, int, int],
        kind: int,
        batch: int,
    ) -> None:
        self._handle = handle = _new_handle()
        # The bindings take a list for an array, and 0 for a null pointer.
        layouts = [x for extents, *steps in (source, result) for x in (list(extents) or 0, *steps)]
        try:
            cufft.set_auto_allocation(handle, 0)
            work_bytes = cufft.make_plan_many64(
                handle, len(lengths), list(lengths), *layouts, kind, batch
            )
        except cufft.cuFFTError as error:
            _destroy(handle)
            what = f"a batch of {batch} transforms of shape {lengths}"
            if error.status == ALLOC_FAILED:
                raise OutOfMemoryError(f"cuFFT has too little memory to plan {what}.") from None
            raise DeviceError(
                f"cuFFT cannot plan {what} ({error}). If that is very large, split the batch, or "
                "pad the data to lengths that have only small prime factors."
            ) from None
        table_bytes = BLUESTEIN_BYTES * sum(filter(_has_large_prime_factor, lengths))
        super().__init__(work_bytes, table_bytes, partial(_destroy, handle))

    def calls(self, stream: int, words: Sequence[int]) -> list[Callable[[], None]]:
        handle, (source, result, work_area, direction) = self._handle, words
        calls: list[Callable[[], None]] = [partial(cufft.set_stream, handle, stream)]
        if self.work_bytes:
            calls.append(partial(cufft.set_work_area, handle, work_area))
        calls.append(partial(cufft.xt_exec, handle, source, result, direction))
        return calls


def _new_handle() -> int:
    try:
        _load_library()
        return int(cufft.create())
    except (cufft.cuFFTError, OSError, RuntimeError) as error:
        package = libraries.package_name("nvidia-cufft")
        raise DeviceError(
            f"cuFFT cannot be started ({error}). It needs free memory on the GPU, and the library "
            f"that matches the CUDA bindings, which is {package}. {INSTALL}.",
            "DEVICE_NOT_FOUND",
        ) from None


@cache
def _load_library() -> None:
    libraries.prefer_matching("cufft")


def _destroy(handle: int) -> None:
    with suppress(cufft.cuFFTError):  # it fails only after a fault, which has been reported
        cufft.destroy(handle)


def _has_large_prime_factor(length: int) -> bool:
    for factor in range(2, LARGEST_RADIX + 1):
        while length % factor == 0:
            length //= factor
    return length > 1
