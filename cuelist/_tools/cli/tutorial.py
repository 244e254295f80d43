"""Check, and then time, the products of the matrix tutorial."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from attrs import Factory, define

import cuelist as cl
from cuelist._tools.cli import files, provenance
from cuelist._tools.cli import tutorial_tables as tables
from cuelist._tools.terminal import with_progress
from cuelist._tools.tutorial import report, shapes
from cuelist._tools.tutorial.accuracy import AccuracyCheck, check_case
from cuelist._tools.tutorial.agenda import agenda_for
from cuelist._tools.tutorial.sections import Timing, measure_case
from cuelist.engine.engine import PRECISIONS

if TYPE_CHECKING:
    from cuelist._tools.tutorial.torch_peer import TorchPeer

SEED = 0


@define
class _Results:
    provenance: dict[str, str | None]
    checks: list[AccuracyCheck] = Factory(list)
    timings: list[Timing] = Factory(list)
    skipped: list[str] = Factory(list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--grid", action="store_true", help="time replays over a grid of shapes")
    extent.add_argument("--checks-only", action="store_true", help="time nothing")
    parser.add_argument(
        "--against", choices=["torch"], type=str.lower, help="time PyTorch on the same data too"
    )
    files.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    files.require_distinct(arguments)
    if arguments.checks_only and (arguments.against or arguments.csv or arguments.plot):
        raise cl.ArgumentError("--against, --csv and --plot need timings; drop --checks-only.")
    with cl.Engine(arguments.device, seed=SEED) as engine:
        peer = _torch_peer(engine.device) if arguments.against else None
        results = _Results({**provenance.describe(engine), "peer": peer.name if peer else None})
        print(provenance.in_words(results.provenance))
        demo_passed = _demo(engine)
        for case in shapes.CHECKED:
            results.checks += check_case(engine, case, PRECISIONS)
        tables.print_checks("Checks against float64, on positive and signed data", results.checks)
        if demo_passed and all(check.ok for check in results.checks) and not arguments.checks_only:
            _measure(engine, peer, arguments.grid, results)

    summary = report.summary_records(results.timings, grid=arguments.grid)
    try:
        _write_files(arguments, results, summary)
    finally:  # a full disk must not cost the tables, nor a closed pipe the files
        tables.print_timings(results.timings)
    if peer and summary:
        tables.print_summary(peer.name, summary)
    if failed := [check for check in results.checks if not check.ok]:
        tables.print_checks("FAILED, and so not timed", failed)
    elif demo_passed:
        print(f"\nAll checks passed. Timed rows: {len(results.timings)}.")
    return 0 if demo_passed and not failed else 1


def _torch_peer(device: str) -> TorchPeer:
    try:
        from cuelist._tools.tutorial.torch_peer import TorchPeer
    except ImportError as error:
        raise cl.ArgumentError(f"--against torch needs PyTorch: {error}.") from None
    return TorchPeer(device)


def _demo(engine: cl.Engine) -> bool:
    a, b = (cl.full((2, 3), value, engine=engine) for value in (1.0, 2.0))
    product = cl.matmul_nt(a, b)
    engine.wait(engine.submit())
    values = product.numpy()
    print(f"\nmatmul_nt(full((2, 3), 1), full((2, 3), 2)) =\n{values}")
    passed: bool = values.tolist() == [[6, 6], [6, 6]]
    if not passed:
        print("FAILED: every element should be 6.")
    return passed


def _measure(engine: cl.Engine, peer: TorchPeer | None, grid: bool, results: _Results) -> None:
    agenda = agenda_for(engine.device, grid=grid, has_peer=peer is not None)
    print("", *agenda.notes, sep="\n")
    results.skipped = [case.name for case in agenda.skipped]
    for case in with_progress("timing", agenda.cases):
        rows = measure_case(engine, case, agenda.precisions, agenda.sections, agenda.budget, peer)
        for row in rows:
            if isinstance(row, Timing):
                results.timings.append(row)
            else:
                results.checks.append(row)


def _write_files(
    arguments: argparse.Namespace, results: _Results, summary: list[report.Record]
) -> None:
    timings = list(map(report.timing_record, results.timings))
    if arguments.json:
        checks = list(map(report.check_record, results.checks))
        lists = {"checks": checks, "timings": timings, "summary": summary}
        files.write_json(
            arguments.json, {**results.provenance, **lists, "skipped": results.skipped}
        )
    if not timings:
        return
    if arguments.csv and arguments.grid:
        files.write_csv(arguments.csv, report.GRID_COLUMNS, report.grid_records(results.timings))
    elif arguments.csv:
        files.write_csv(arguments.csv, list(timings[0]), timings)
    if arguments.plot:
        from cuelist._tools.tutorial.plot import draw

        device_name, peer_name = results.provenance["device_name"], results.provenance["peer"]
        draw(results.timings, str(device_name), peer_name).savefig(arguments.plot)
