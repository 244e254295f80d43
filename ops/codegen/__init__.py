"""Turns the full planner's fused work into CUDA source and kernel parameters, or into NumPy calls.

Most of that work is a loop nest (engine/ir/nest.py): a graph of loads, element-wise terms,
reductions and stores over a few axes. `sum(x * 2, axis=1)` on a 4096 x 1024 matrix is this nest:

    node 0 = load x[1024 * i + j]
    node 1 = multiply(node 0, a scalar)
    node 2 = sum of node 1 over j
    store y[i] = node 2

To follow it to a kernel, read:

1. nest_operation.py   The base class through which the planner estimates and lowers a nest.
2. schedules/          Chooses a tiling: here one warp for each row, and 8 rows in a block.
3. nest_launches.py    Makes the launches of a nest, usually one.
4. nest_parameters.py  Turns the nest's sizes and addresses into kernel parameters.
5. cuda_nest.py        Writes the kernel's body, with cuda_indices.py. It shows this nest's CUDA.

The other modules can be read alone:

- numpy_nest.py evaluates a nest on the CPU.
- epilogue.py writes a nest as code that a handwritten kernel, such as a product's, calls.
- parameters.py and kernel_source.py build the source and the call of every kernel, handwritten or
  generated. plain_launch.py is the short way to use them.
- expression.py, terms.py and combiners.py describe element-wise functions and reductions.
"""
