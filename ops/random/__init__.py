"""Random values. Start with `record`, which records three kinds of operation.

| Operation | Draws | Read |
|---|---|---|
| `Draw` | Uniform, normal and like values | `distribution`, `operation`, `meaning`, `cuda` |
| `RejectionDraw` | Gamma, beta, Poisson, binomial | `streams`, `gamma`, `counts`, `rejection` |
| `Permutation` | Distinct integers | `streams`, `permutation` |
"""
