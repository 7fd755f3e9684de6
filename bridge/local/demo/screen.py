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
        self.heading(f"{self._acts}. {heading}")
        with self._console.status("", spinner="line"):
            yield

    def heading(self, text: str) -> None:
        self._console.print(Text(f"\n{text}", "bold cyan"))

    def to_copy(self, *lines: str) -> None:
        """Never broken, however narrow the terminal."""
        for line in lines:
            self._console.print(Text(f"     {line}", "yellow"), soft_wrap=True)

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

    def verdict(self) -> None:
        self._console.print(self._verdict())

    def ending(self) -> None:
        self._console.print(Text.assemble(self._verdict(), " The servers and their files are gone."))

    def _verdict(self) -> Text:
        checks = self.passed + self.failed
        verdict = f"{self.failed} of {checks} checks failed" if self.failed else f"All {checks} checks passed"
        style = "bold red" if self.failed else "bold green"
        return Text.assemble((f"\n{verdict}", style), ".")
