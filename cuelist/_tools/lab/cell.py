"""One method's result at one size."""

from typing import Any

from attrs import frozen

from cuelist._tools.lab.problem import TOLERANCE, Shape


@frozen
class Cell:
    """`share` of C was computed and checked. `seconds` is for all of it, or None if C was wrong."""

    method: str
    device: str
    shape: Shape
    error: float
    share: float
    seconds: float | None

    @property
    def ok(self) -> bool:
        return self.error <= TOLERANCE

    @property
    def extrapolated(self) -> bool:
        return self.share < 1

    @property
    def processor(self) -> str:
        return "CPU" if self.device == "cpu" else "GPU"

    @property
    def label(self) -> str:
        return f"{self.processor} {self.method}"

    @property
    def gflops(self) -> float | None:
        m, n, k = self.shape
        return 2 * m * n * k / self.seconds / 1e9 if self.seconds else None

    def record(self) -> dict[str, Any]:
        sizes = dict(zip("mnk", self.shape, strict=True))
        figures = "seconds", "gflops", "extrapolated", "share", "error", "ok"
        names = {"method": self.method, "device": self.device}
        return {**names, **sizes, **{key: getattr(self, key) for key in figures}}


def time_text(seconds: float) -> str:
    """Three digits, in a unit that suits them."""
    rounded = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if rounded >= 1 else ("ms", 1e3) if rounded >= 1e-3 else ("us", 1e6)
    return f"{rounded * scale:g} {unit}"
