"""Functions of a matrix that are not steps, but that transforms see as one operation.

Each is the `operation` of an `Opaque` construct, and never reaches a planner. Their operands and
results have any leading axes, which are a batch.
"""

from typing import ClassVar

from attrs import frozen

from cuelist.engine.ir.operation import Operation


@frozen
class Determinant(Operation):
    """Reads a, and writes its determinant. Its pivots have no derivative where one is zero."""

    name: ClassVar = "det"


@frozen
class LogDeterminant(Operation):
    """Reads a. Writes the sign of its determinant, and the logarithm of its magnitude."""

    name: ClassVar = "slogdet"


@frozen
class PseudoInverse(Operation):
    """Reads a, and the share of the largest singular value that counts. Writes the inverse.

    The singular vectors have no derivative where values are equal, as for the identity.
    """

    name: ClassVar = "pinv"


@frozen
class GeneralEigen(Operation):
    """Reads a. Writes the eigenvalues, and then any `vectors`."""

    name: ClassVar = "eig"
    vectors: bool
