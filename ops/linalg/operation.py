"""The factorisations of small matrices, as an operation."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine.errors import LinAlgError
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import FailureWord, Frame
from cuelist.engine.layout import ceil_div, power_of_two_above
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Output, Value
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.linalg import meaning

MAX_ORDER = 32  # a lane for each row
MAX_COLUMNS, THREADS = 8, 128


@frozen
class Factor(Primitive):
    """`kind` is "solve", "cholesky" or "pivots". It reads [batch, n, n], and solve also b."""

    is_pure: ClassVar = True
    kind: str

    @property
    def may_fail(self) -> bool:
        return self.kind != "pivots"

    @property
    def name(self) -> str:
        return self.kind

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            result = frame.array(group.lead.writes[0])
            try:
                (result[...],) = getattr(meaning, self.kind)(*map(frame.array, group.lead.reads))
            except LinAlgError as error:
                result[...] = np.nan
                frame.fail(error)

        return HostLaunch(self.kind, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        reads, (result,) = group.lead.reads, group.lead.writes
        a, b, (batch, n, _) = reads[0], reads[-1], reads[0].layout.shape
        columns, lanes = b.layout.shape[2] * (self.kind == "solve"), power_of_two_above(n)
        held, per_matrix = min(columns, MAX_COLUMNS), max(ceil_div(columns, MAX_COLUMNS), 1)
        config: Config = {"Real": a.layout.dtype, "N": n, "LANES": lanes, "COLUMNS": held}
        parameters: dict[str, Value] = {
            "a": a,
            "a_strides": list(a.layout.strides),
            "b": b,
            "b_strides": list(b.layout.strides),
            "columns": columns,
            "result": Output(result),
            "teams": batch * per_matrix,
            "teams_per_matrix": per_matrix,
            "failure": FailureWord(),
        }
        Launcher(group, lowering).launch(
            "linalg/cholesky.cu" if self.kind == "cholesky" else "linalg/eliminate.cu",
            config,
            parameters,
            blocks=ceil_div(batch * per_matrix * lanes, THREADS),
            threads=THREADS,
        )
