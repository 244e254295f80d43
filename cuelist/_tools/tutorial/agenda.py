"""What a run of the tutorial times on a device, and for how long."""

from attrs import frozen

from cuelist._tools.tutorial import shapes
from cuelist._tools.tutorial.sections import REPLAY, SUSTAINED, TUTORIAL_SECTIONS, Section
from cuelist._tools.tutorial.shapes import Case
from cuelist._tools.tutorial.timing import MIN_SAMPLES_FOR_P95, Budget

GPU_BUDGET = Budget(seconds=0.025, min_samples=MIN_SAMPLES_FOR_P95, max_seconds=3.2)
CPU_BUDGET = Budget(seconds=0.04, min_samples=3, max_seconds=0.5)

CPU_MAX_FLOPS = 20 * 10**9
CPU_MAX_OPERAND = 2**25


@frozen
class Agenda:
    cases: tuple[Case, ...]
    skipped: tuple[Case, ...]
    precisions: tuple[str, ...]
    sections: tuple[Section, ...]
    budget: Budget
    notes: tuple[str, ...]


def agenda_for(device: str, *, grid: bool, has_peer: bool) -> Agenda:
    cases = shapes.GRID if grid else shapes.TIMED
    sections = ((REPLAY,) if grid else TUTORIAL_SECTIONS) + ((SUSTAINED,) if has_peer else ())
    if device != "cpu":
        return Agenda(cases, (), ("fp32", "fast"), sections, GPU_BUDGET, ())

    notes = [
        'On the CPU only "fp32" is timed, since every precision takes the same route, and with '
        f"fewer samples. A p95 needs {MIN_SAMPLES_FOR_P95} of them."
    ]
    skipped = tuple(filter(_is_too_large_for_cpu, cases))
    if skipped:
        notes.append(
            f"The CPU leaves out shapes over {CPU_MAX_FLOPS / 1e9:.0f} GFLOP or with an operand "
            f"over {4 * CPU_MAX_OPERAND >> 20} MiB: {', '.join(case.name for case in skipped)}."
        )
    if has_peer:
        notes.append("PyTorch has no graphs on the CPU, so its replay is a call with out=.")
    kept = tuple(case for case in cases if case not in skipped)
    return Agenda(kept, skipped, ("fp32",), sections, CPU_BUDGET, tuple(notes))


def _is_too_large_for_cpu(case: Case) -> bool:
    return case.flops > CPU_MAX_FLOPS or max(case.m, case.n) * case.k > CPU_MAX_OPERAND
