"""Printing and progress. Names and values from a database are shown as text, never read as markup or escapes."""

import json
import math
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from sqlrel import progress
from sqlrel.errors import SqlrelWarning
from sqlrel.findings import Finding
from sqlrel.markup import visible

_BARS: ContextVar[Progress] = ContextVar("bars")


def plain(text: object, style: str = "") -> Text:
    return Text(visible(text), style=style)


def say(text: object = "", style: str = "", error: bool = False) -> None:
    Console(stderr=error, soft_wrap=True).print(plain(text, style))


def show_lines(text: str) -> None:
    """Data for a pipe or a file goes as it is. A terminal would obey its control characters."""
    sys.stdout.write(plain(text).plain if sys.stdout.isatty() else text)


def show_table(headers: Sequence[str], rows: Sequence[Sequence[object]], right: Sequence[int] = ()) -> None:
    """`right` lists the columns to align right."""
    table = Table(box=None, header_style="bold", pad_edge=False, padding=(0, 2, 0, 0))
    for i, header in enumerate(headers):
        table.add_column(plain(header), justify="right" if i in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console()
    if not console.is_terminal:  # a file or a pipe has no width to wrap at
        console.width = 100_000
    with console.capture() as captured:
        console.print(table)
    sys.stdout.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def show_json(document: Any) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [strict(each) for each in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(document), indent=2, default=str))


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    if hasattr(value, "isoformat"):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


@contextmanager
def paused() -> Iterator[None]:
    """Takes the progress bar off the terminal, which would otherwise draw over what is printed."""
    bars = _BARS.get()
    if is_shown := not bars.disable:
        bars.stop()
    yield
    sys.stdout.flush()
    if is_shown:
        bars.start()


class Warned(list[str]):
    """The warnings that a command has shown, and the findings among them."""

    def __init__(self) -> None:
        super().__init__()
        self.findings: list[Finding] = []

    def as_json(self) -> dict[str, Any]:
        return {"warnings": self, "findings": [finding.as_json() for finding in self.findings]}


@contextmanager
def working() -> Iterator[Warned]:
    """Shows progress on a terminal, and each of our warnings once. Yields the list that collects those."""
    console = Console(stderr=True, soft_wrap=True)
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    seen = Warned()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bars:
        _BARS.set(bars)
        bar = bars.add_task("Starting", total=None)
        forecast = progress.TimeLeft()

        def show_progress(stage: str, done: int, total: int | None) -> None:
            bars.tasks[0].total = total  # update() cannot unset it
            left = forecast.seconds_left(stage, done, total, time.monotonic())
            bars.update(bar, description=plain(progress.describe(stage, done, total, left)).plain, completed=done)

        def show_warning(message: Warning | str, *_: Any) -> None:
            if str(message) not in seen:
                seen.append(str(message))
                finding = getattr(message, "finding", None)
                seen.findings += [finding] if finding and finding not in seen.findings else []
                style = "bold red" if finding and finding.is_open else "yellow"
                console.print(Text.assemble(("warning: ", style), plain(message)))

        with warnings.catch_warnings(), progress.listening(show_progress):
            warnings.simplefilter("always", SqlrelWarning)
            warnings.showwarning = show_warning  # type: ignore[assignment]
            yield seen
