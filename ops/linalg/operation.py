"""The factorisations as operations. Each reads and writes whole batches, as [batch, ...].

The matrices may be complex, except in `ChoSolve`, `Qr`, `Svd` and `SymmetricEigen`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import Error
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Region
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.linalg import lu, meaning, orthogonal, small, triangular
from cuelist.ops.linalg.blocks import transposed


class Factorisation(Primitive):
    is_pure: ClassVar = True

    @property
    def may_fail(self) -> bool:
        return True

    @abstractmethod
    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        """The results, in NumPy."""

    @abstractmethod
    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        """Emits the launches. `regions` are the operands, and then the results."""

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            results = [frame.array(region) for region in group.lead.writes]
            try:
                found = self.compute([frame.array(region) for region in group.lead.reads])
            except Error as error:
                frame.fail(error)
                return
            for result, values in zip(results, found, strict=True):
                np.copyto(result, values, casting="same_kind")

        return HostLaunch(self.name, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        self.emit(Launcher(group, lowering), group.lead.reads + group.lead.writes)


@frozen
class Cholesky(Factorisation):
    """Reads the lower triangle of a, and writes its lower factor L, for which a is L Lᴴ."""

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        return [meaning.cholesky(*operands)]

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        (small if _is_small(regions[0]) else triangular).cholesky(launcher, *regions)


@frozen
class Solve(Factorisation):
    """Reads a and b, and writes x."""

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        return [meaning.solve(*operands)]

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        (small if _is_small(regions[0]) else lu).solve(launcher, *regions)


@frozen
class SolveTriangular(Factorisation):
    """Reads one triangle of a, and b. Writes x."""

    name: ClassVar = "solve_triangular"
    is_lower: bool
    unit_diagonal: bool

    @property
    def may_fail(self) -> bool:
        return not self.unit_diagonal

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        a, b = operands
        return [
            meaning.solve_triangular(a, b, lower=self.is_lower, unit_diagonal=self.unit_diagonal)
        ]

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        a, b, x = regions
        triangular.solve_triangular(
            launcher, a, b, x, lower=self.is_lower, unit_diagonal=self.unit_diagonal
        )


@frozen
class ChoSolve(Factorisation):
    """Reads a real lower Cholesky factor, and b. Writes x."""

    name: ClassVar = "cho_solve"

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        factor, b = operands
        y = meaning.solve_triangular(factor, b, lower=True, unit_diagonal=False)
        return [meaning.solve_triangular(factor.mT, y, lower=False, unit_diagonal=False)]

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        factor, b, x = regions
        solve = partial(triangular.solve_triangular, launcher, unit_diagonal=False)
        solve(factor, b, x, lower=True)
        solve(transposed(factor), x, x, lower=False)


@frozen
class LuFactor(Factorisation):
    """Reads a. Writes L and U in one matrix, and the row with which each row was exchanged."""

    name: ClassVar = "lu_factor"
    refuses_singular: bool

    @property
    def may_fail(self) -> bool:
        return self.refuses_singular

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        return meaning.lu_factor(operands[0], refuses_singular=self.refuses_singular)

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        a, factors, pivots = regions
        lu.lu_factor(launcher, a, factors, pivots, refuses_singular=self.refuses_singular)


@frozen
class LuSolve(Factorisation):
    """Reads the results of `LuFactor`, and b. Writes x. Its transpose does not conjugate."""

    name: ClassVar = "lu_solve"
    transposes: bool

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        factors, pivots, b = operands
        return [meaning.lu_solve(factors, pivots, b, transposes=self.transposes)]

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        factors, pivots, b, x = regions
        lu.lu_solve(launcher, factors, pivots, b, x, transposes=self.transposes)


@frozen
class SignedPivots(Factorisation):
    """Reads a small a. Writes the diagonal of its U, with the signs of the row exchanges."""

    name: ClassVar = "pivots"
    may_fail: ClassVar = False

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        factors, pivots = meaning.lu_factor(operands[0], refuses_singular=False)
        diagonal = np.diagonal(factors, axis1=1, axis2=2)
        return [np.where(pivots == np.arange(pivots.shape[1]), diagonal, -diagonal)]

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        small.signed_pivots(launcher, *regions)


@frozen
class Qr(Factorisation):
    """Reads a, and writes Q and R."""

    may_fail: ClassVar = False
    full: bool

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        return meaning.qr(operands[0], full=self.full)

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        orthogonal.qr(launcher, *regions)


@frozen
class Svd(Factorisation):
    """Reads a. Writes U, the singular values and Vh; or without `vectors`, the values alone."""

    vectors: bool
    full: bool

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        return meaning.svd(operands[0], vectors=self.vectors, full=self.full)

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        orthogonal.svd(launcher, *regions)


@frozen
class SymmetricEigen(Factorisation):
    """Reads the lower triangle of a. Writes the eigenvalues, and then any `vectors`."""

    name: ClassVar = "eigh"
    vectors: bool

    def compute(self, operands: Sequence[Array]) -> Sequence[Array]:
        return meaning.eigh(operands[0], vectors=self.vectors)

    def emit(self, launcher: Launcher, regions: Sequence[Region]) -> None:
        orthogonal.eigh(launcher, *regions)


def _is_small(a: Region) -> bool:
    return a.layout.shape[1] <= small.max_order(a.layout.dtype)
