"""A stand-in driver with two GPUs, which runs nothing and notes the context of each call."""

import ctypes
import itertools
import threading

from cuda.bindings import driver as cu

SUCCESS = cu.CUresult.CUDA_SUCCESS
NEED_NO_CONTEXT = "cuInit", "cuDevice", "cuDriver", "cuCtxGetCurrent", "cuCtxSetCurrent"


class Driver(threading.local):
    current = None


def install():
    """Gives the driver's state, and a list of (call, context) that grows."""
    state, calls, numbers, pinned = Driver(), [], itertools.count(1 << 20, 1 << 20), []

    def host_memory(nbytes, flags):
        pinned.append(ctypes.create_string_buffer(nbytes))
        return ctypes.addressof(pinned[-1])

    def attribute(key, device):
        sizes = {"MAJOR": 8, "MINOR": 0, "COUNT": 108, "OPTIN": 160 << 10}
        return sizes[key.name.split("_")[-1]]

    answers = {
        "cuDriverGetVersion": lambda: cu.CUDA_VERSION,
        "cuDeviceGetCount": lambda: 2,
        "cuDeviceGet": lambda ordinal: ordinal,
        "cuDeviceGetName": lambda *_: b"stand-in",
        "cuDeviceTotalMem": lambda device: 1 << 32,
        "cuDeviceGetAttribute": attribute,
        "cuDevicePrimaryCtxRetain": lambda device: 100 + device,
        "cuCtxGetCurrent": lambda: state.current,
        "cuCtxSetCurrent": lambda context: setattr(state, "current", context),
        "cuMemHostAlloc": host_memory,
        "cuFuncGetAttribute": lambda *_: 1024,
        "cuStreamIsCapturing": lambda stream: 0,
    }

    def stand_in(name):
        def call(*arguments):
            if not name.startswith(NEED_NO_CONTEXT):
                calls.append((name, state.current))
            if name == "cuInit":
                return (SUCCESS,)
            return SUCCESS, answers[name](*arguments) if name in answers else next(numbers)

        return call

    for name in dir(cu):
        if name.startswith("cu") and name[2].isupper():
            setattr(cu, name, stand_in(name))
    return state, calls
