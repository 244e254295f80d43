"""The ways to run a product on a GPU. Each says when it is legal, estimates its time, and emits.

Start with `route`, the interface. The routes follow, from the simplest to the most involved:

    short_k        "short-k"          float32 with a K up to 256, in plain FMA
    direct         "mma-*"            small float32 products, split in registers
    dot            "gemv", "tiny"     a few rows, or a product that is bound by latency
    tiled          "fma", "mma-*"     the classic pipelined kernel, for any shape and any GPU
    hopper         "wgmma-*"          the H100's kernel, with TMA and specialised warps
    hopper_scaled  "wgmma-scaled-x3"  the same kernel, with half the products for float32

The other modules serve those. `pack` and `scale` emit the launches that prepare operands. For the
H100's kernel, `hopper_kernel` derives the sizes of a configuration (read it before `hopper`),
`hopper_time` estimates its time, and `tensor_maps` describes matrices to TMA.
"""
