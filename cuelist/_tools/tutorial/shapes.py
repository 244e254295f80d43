"""The shapes that are checked and timed."""

from attrs import frozen


@frozen
class Case:
    """[M, K] times [N, K] transposed."""

    name: str
    m: int
    n: int
    k: int
    has_bias: bool = False

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k


CHECKED = (
    Case("tiny-square", 8, 8, 8),
    Case("square", 128, 128, 128),
    Case("tall-skinny", 512, 64, 128),
    Case("short-wide", 64, 512, 128),
    Case("irregular", 100, 130, 77),
    Case("gemv-decode", 1, 256, 256),
    Case("mnist-hidden", 64, 128, 784),
    Case("mnist-logits", 64, 10, 128),
    Case("linear-bias", 8, 4, 16, has_bias=True),
)

GEMV = Case("gemv-decode", 1, 4096, 4096)
NLP = (
    Case("nlp-qkv", 1024, 32, 32),
    Case("nlp-ffn-up", 1024, 64, 32),
    Case("nlp-ffn-down", 1024, 32, 64),
)
TIMED = (
    Case("square-512", 512, 512, 512),
    Case("square-1024", 1024, 1024, 1024),
    Case("square-2048", 2048, 2048, 2048),
    Case("tall-skinny", 4096, 128, 1024),
    Case("short-wide", 128, 4096, 1024),
    GEMV,
    *NLP,
    Case("alm-qkv", 4096, 384, 384),
    Case("alm-ffn-up", 4096, 1536, 384),
    Case("alm-ffn-down", 4096, 384, 1536),
)
DENSE_EIGHT = tuple(case for case in TIMED if case not in (GEMV, *NLP))

_GRID_FAMILIES = {
    "cube": [(size, size, size) for size in (64, 128, 256, 512, 1024, 2048, 4096, 8192)],
    "tall": [(4096, 128, 1024), (8192, 128, 1024), (2048, 64, 512), (16384, 256, 4096)],
    "wide": [(128, 4096, 1024), (128, 8192, 1024), (64, 2048, 512)],
    "one-row": [(1, 256, 256), (1, 4096, 4096), (1, 8192, 4096), (1, 32000, 4096)],
    "short-k": [(2048, 2048, 64), (4096, 4096, 128), (8192, 8192, 256)],
    "long-k": [(512, 512, 4096), (1024, 1024, 8192), (2048, 2048, 16384)],
    "llm": [
        (128, 4096, 4096),
        (128, 12288, 4096),
        (128, 11008, 4096),
        (128, 4096, 11008),
        (128, 32000, 4096),
        (8, 4096, 4096),
        (32, 4096, 4096),
    ],
    "ragged": [(100, 130, 77), (333, 777, 111), (1920, 1080, 256), (1023, 1025, 1027)],
}
GRID = tuple(
    Case(f"{family}-{m}x{n}x{k}", m, n, k)
    for family, sizes in _GRID_FAMILIES.items()
    for m, n, k in sizes
)
