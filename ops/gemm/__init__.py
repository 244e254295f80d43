"""Matrix products, from the user's call to kernel launches.

Every product is recorded in one form: a batch of A @ B.T, with A as [batch, M, K] and B as [batch,
N, K]. On a GPU it can run in hundreds of ways. Each is a *route*: a kernel with one configuration.
The router estimates their times from a model, without running any, and picks the fastest.

For example, `relu(a @ b.T)` on float32 matrices of 1024 x 1024 takes the route "wgmma-scaled-x3
tiles 128x64x64" on an H100, which emits two launches:

    gemm_scale                  splits both operands into float16 pieces
    gemm_wgmma_scaled_x3_relu   multiplies the pieces, applies relu and stores the result

Read in this order:

1. `record` checks a call, and brings it into that one form.
2. `operation` is the recorded operation, as the planners see it. `meaning` computes it in NumPy,
   and `nest_shapes` diverts some shapes to generated loop nests.
3. `problem` describes a product to the router.
4. `cuda` lowers a product: it asks the router for a route, and has that route emit its launches.
5. `router` ranks the routes. `representative` lets near sizes share a ranking, and `rates` holds
   the constants of the time model.
6. `routes/` has the routes, and a reading order of its own.
7. `emitter` and `tile_order` build the kernel parameters that the routes have in common.

These terms recur, here and in kernels_cu/gemm/:

- Pieces: the 16-bit floats whose sum stands for one float32, so that tensor cores can multiply it.
  To *split* an operand is to compute its pieces. docs/precision.md has the arithmetic.
- Packing: an earlier launch that copies an operand into aligned, K-major pieces.
- K-major, MN-major: an operand whose contiguous axis is K, or is its rows (M for A, N for B).
- Split-K: several blocks each sum a part of K. `splits` is the number of parts.
- Step, stage: one iteration of a kernel's loop over K, and the shared memory for its operands.
- Epilogue: the element-wise work that is fused after the product. Kernels call it the *formula*.
- Horizontal fusion: independent products of one shape that share their launches.
"""
