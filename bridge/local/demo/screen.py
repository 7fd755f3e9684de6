"""What the demo shows. It reads the same without colour, and keeps count of the checks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text


class Screen:
    """Prints the demo's steps, tables and checks."""

    def __init__(self, console: Console) -> None:
        self.passed = 0
        self.failed = 0
        self._console = console
        self._acts = 0
        self._marks = ("✓", "✗") if console.encoding.startswith("utf") else ("ok", "FAILED")

    def title(self, text: str) -> None:
        self._console.print(Text.assemble(("walbridge demo", "bold"), (f"  {text}", "dim")))

    @contextmanager
    def act(self, heading: str) -> Iterator[None]:
        self._acts += 1
        self._console.print(Text(f"\n{self._acts}. {heading}", "bold cyan"))
        with self._console.status("", spinner="line"):
            yield

    def say(self, text: str, style: str = "") -> None:
        self._console.print(Padding.indent(Text(text, style), 3))

    def check(self, holds: bool, claim: str) -> None:
        self.passed += holds
        self.failed += not holds
        self.say(f"{self._marks[not holds]} {claim}", "green" if holds else "bold red")

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """The first column is text, and the others are figures."""
        table = Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", border_style="dim"
        )
        for at, heading in enumerate(headings):
            table.add_column(heading, justify="right" if at else "left")
        for row in rows:
            table.add_row(*map(Text, row))
        self._console.print(Padding.indent(table, 3))

    def ending(self) -> None:
        checks = self.passed + self.failed
        verdict = f"{self.failed} of {checks} checks failed" if self.failed else f"All {checks} checks passed"
        style = "bold red" if self.failed else "bold green"
        self._console.print(Text.assemble((f"\n{verdict}", style), ". The servers and their files are gone."))
