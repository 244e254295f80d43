"""The kernels of the distributions compile, and keep their state in registers."""

import re

import cuelist as cl
from tests.kernels.test_kernels_compile import compile_all
from tests.support.offline import H100, sources_for


def test_the_samplers_compile_without_spills():
    def program(narrow, wide):
        rng = cl.random
        with_matrices = rng.gamma(narrow), rng.beta(narrow[0], narrow), rng.binomial(9, wide)
        with_numbers = rng.poisson(3, 9), rng.permutation(5000), rng.lognormal(0, 1, 9)
        return with_matrices, with_numbers, rng.uniform(size=9), rng.exponential(size=9)

    sources = sources_for(H100, program, ((7, 9), cl.float32), ((9,), cl.float64))
    for source, result in compile_all(sources, H100).items():
        assert set(re.findall(r"(\d+) bytes spill", result.log)) <= {"0"}, source.name
