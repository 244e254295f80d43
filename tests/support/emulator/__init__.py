"""Runs the real CUDA lowering without a GPU: each kernel as host C++, on its packed words.

Threads are coroutines, and the headers in `ptx/` stand in for those that hold PTX. Every access is
checked against the regions that the launch declares, and against other threads' for races.
Asynchronous instructions complete at once, so a missing wait for one does not show here.
"""
