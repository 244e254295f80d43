"""What is done to a row."""

from attrs import frozen

KINDS = ("softmax", "layer_norm", "rms_norm")  # as in kernels_cu/common/row_function.cuh


@frozen
class RowFunction:
    """Its command reads contiguous rows as [rows, length], then the weight and bias that it has."""

    kind: str
    has_weight: bool = False
    has_bias: bool = False
