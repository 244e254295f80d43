"""Runs the real CUDA lowering without a GPU: each kernel as host C++, on its packed words.

Threads are coroutines, and the headers in `ptx/` stand in for those that hold PTX. Every access is
checked against the regions that the launch declares, and against other threads' for races.

Whatever is asynchronous on a GPU ends as late as the kernel's waits allow: cp.async, TMA, wgmma,
and the previous kernel under dependent launch. So a wait that is missing or too lax gives a report
or a wrong result, and so does a missing proxy fence. The emulator does not see what the compiler
may reorder: a missing `pin` or `wgmma_begin` shows only on a GPU.
"""
