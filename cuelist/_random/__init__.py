"""The parts of `cuelist.random`.

`source` holds a stream, and `parameters` converts and checks what users pass. `continuous`,
`gamma_family`, `discrete`, `sampling` and `multivariate` each have a class of methods, which
`generator` joins into one. `legacy` adds the older names of NumPy.
"""
