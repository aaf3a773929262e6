"""Progress on standard error, and tables on standard output."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from eo_stats.core import progress

# Where there is no terminal to redraw, what is under way is printed at most this often.
_QUIET_SECONDS = 15


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show what the work says of itself while the block runs."""
    with ExitStack() as stack:
        listener = _animated(stack) if sys.stderr.isatty() else _plain()
        progress.listeners.append(listener)
        stack.callback(progress.listeners.remove, listener)
        yield


def _animated(stack: ExitStack) -> progress.Listener:
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True, markup=False, highlight=False)
    status = stack.enter_context(console.status("Starting"))
    return lambda kind, message: status.update(Text(message)) if kind == "doing" else console.print(message)


def _plain() -> progress.Listener:
    last = time.monotonic()

    def listen(kind: str, message: str) -> None:
        nonlocal last
        if kind != "doing" or time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            print(message + "..." * (kind == "doing"), file=sys.stderr, flush=True)

    return listen


def file_size(size: float) -> str:
    """Return a number of bytes in MB or GB."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Print a table whose first columns are text, and whose others are numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)
