"""Lowers the quick planner's expression trees: to generic kernels on a GPU, and to NumPy on the
CPU.

It takes a tree (engine/ir/chain.py), such as add(multiply(a, 2), b), and gives a `Call`. A generic
kernel takes all its sizes and strides as parameters, so nothing is searched, and new sizes seldom
need a new kernel. That makes it quick to start, where the kernels of ops/codegen/ are quick to run.

Read in this order:

1. node.py       What an operation implements to be part of a tree.
2. formula.py    Writes a tree's arithmetic as a CUDA struct. It shows the example's CUDA.
3. kernel.py     How shapes become parameters, and a kernel becomes a schedule.
4. pointwise.py  The simplest of the three kernels. reduction.py and product.py are the others.
5. on_cpu.py     The same trees in NumPy.

The kernels themselves are in kernels_cu/quick/.
"""
