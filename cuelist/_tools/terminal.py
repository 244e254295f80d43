"""Tables on standard output, and progress on standard error."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import frozen
from rich import box
from rich.console import Console
from rich.table import Table


@frozen
class Column:
    """Shows `record[key]`. A column with a `number_format` is aligned to the right."""

    key: str
    heading: str
    number_format: str = ""

    def text(self, record: Mapping[str, Any]) -> str:
        value = record[self.key]
        return "-" if value is None else format(value, self.number_format)


def print_table(
    title: str, columns: Sequence[Column], records: Sequence[Mapping[str, Any]]
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(column.heading, justify="right" if column.number_format else "left")
    for record in records:
        table.add_row(*(column.text(record) for column in columns))
    # Wider than any table, so that no figure is cut short to fit a pipe or a narrow window.
    console = Console(width=1000, markup=False, highlight=False)
    console.print(f"\n{title}", style="bold")
    console.print(table)


def with_progress(verb: str, items: Sequence[Any]) -> Iterator[Any]:
    """Names each item as its turn comes. An animated bar's thread would disturb the timing."""
    sys.stdout.flush()
    for number, item in enumerate(items, 1):
        print(f"[{number}/{len(items)}] {verb} {item.name}", file=sys.stderr, flush=True)
        yield item
