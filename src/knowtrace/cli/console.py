"""What the user sees: tables on standard output; notes and progress on standard error."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from knowtrace.progress import report, watched_by
from knowtrace.wording import counted

if TYPE_CHECKING:
    from rich.progress import Progress

    from knowtrace.data.log import Table

MOST_ROWS_SHOWN = 500

# Control characters, which a terminal would obey, and the marks that reverse the direction of text.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """`text` with anything that a terminal would act on spelled out."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def note(*lines: str) -> None:
    """Write lines to standard error."""
    _progress.clear()
    for line in lines:
        print(inert(line), file=sys.stderr, flush=True)


def emit(table: "Table", output: Path | None) -> None:
    """Hand over a command's table: to its file, to the terminal, or as CSV into a pipe."""
    from knowtrace.data.tables import write_csv, write_table

    if output is not None:
        report("Writing")
        write_table(table, output)
        note(f"Wrote {counted(len(table), 'row')} to {output}.")
    elif sys.stdout.isatty():
        show(table)
    else:
        _progress.clear()
        write_csv(table, sys.stdout.buffer)


def show(table: "Table", title: str | None = None, *, to_stderr: bool = False) -> None:
    """Print a table for a person to read."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from knowtrace.data.tables import as_polars

    _progress.clear()
    console = Console(stderr=to_stderr, highlight=False)
    if not console.is_terminal:
        console.width = 200
    if title:
        console.print(Text(f"\n{inert(title)}", style="bold"))
    frame = as_polars(table).head(MOST_ROWS_SHOWN)
    headings = [inert(name).replace("_", " ") for name in frame.columns]  # A heading wraps at its spaces.
    cells = [list(map(_cell, column)) for column in frame]
    widths = [
        min(max(map(cell_len, [" ", *heading.split(), *column])), console.width // 2 - 1)
        for heading, column in zip(headings, cells, strict=True)
    ]
    for number, block in enumerate(_blocks(widths, console.width)):
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
        for at in block:
            side: Literal["left", "right"] = "right" if frame.dtypes[at].is_numeric() else "left"
            grid.add_column(Text(headings[at]), justify=side, width=widths[at], overflow="fold")
        for row in zip(*(cells[at] for at in block), strict=True):
            grid.add_row(*map(Text, row))
        if number:
            console.line()
        console.print(grid)
    if len(table) > len(frame):
        note(f"These are the first {len(frame):,} of {len(table):,} rows. -o FILE or a pipe gets them all.")


def _blocks(widths: list[int], room: int) -> list[list[int]]:
    """The columns in groups that fit side by side, each led by the first column."""
    blocks = [[0]]
    for at in range(1, len(widths)):
        if len(blocks[-1]) > 1 and sum(widths[other] + 1 for other in blocks[-1]) + widths[at] > room:
            blocks.append([0])
        blocks[-1].append(at)
    return blocks


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1000 else f"{value:.15g}"
    return inert(str(value))


class _ProgressDisplay:
    """A bar for the current stage on a terminal. Anywhere, it says once that kernels are compiling."""

    def __init__(self) -> None:
        self.bar: Progress | None = None
        self.stage = ""
        self.said_compiling = False

    def __call__(self, stage: str, done: float, total: float | None) -> None:
        if stage.startswith("Compiling") and not self.said_compiling:
            self.said_compiling = True
            note(f"{stage.partition(':')[0]}...")
        if not sys.stderr.isatty():
            return
        if self.bar is None:
            self.bar = _started_bar()
        if stage != self.stage:
            self.stage = stage
            for task in self.bar.task_ids:
                self.bar.remove_task(task)
            self.bar.add_task(inert(stage), total=total)
        for task in self.bar.task_ids:
            self.bar.update(task, completed=done, total=total)

    def clear(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        self.bar, self.stage = None, ""


def _started_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.start()
    return bar


_progress = _ProgressDisplay()


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the progress of the work inside the block, and leave no bar behind."""
    try:
        with watched_by(_progress):
            yield
    finally:
        _progress.clear()
