"""How commands talk: results on standard output, and all else on standard error."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

EXIT_STATUS = {"completed": 0, "diverged": 3, "tripped": 3, "peer_lost": 3, "interrupted": 130}

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    from lossyloop.core.encoding import to_json

    print(to_json(value))


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    """Print aligned columns. Cells are plain text, never markup."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def exit_at_once_on_ctrl_c() -> None:
    """For while there is nothing to put in order. LLVM would swallow a `KeyboardInterrupt`."""
    signal.signal(signal.SIGINT, lambda *_: os._exit(EXIT_STATUS["interrupted"]))


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that shows how many of `total` are done, where there is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # No refresh thread and no redirection, since the caller may fork.
    bar = Progress(
        *columns, console=Console(stderr=True), auto_refresh=False,
        redirect_stdout=False, redirect_stderr=False,
    )  # fmt: skip

    def show(done: int) -> None:
        if not bar.task_ids:  # only now, after whatever is said while starting
            bar.start()
            bar.add_task(escape(label), total=total)
        bar.update(bar.task_ids[0], completed=done, refresh=True)

    try:
        yield show
    finally:
        if bar.task_ids:
            bar.stop()
