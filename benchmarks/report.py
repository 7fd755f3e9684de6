"""Results as a table, and as the table of current figures in docs/reference/benchmarks.md."""

import re
from collections.abc import Collection
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.results import Results, number
from benchmarks.targets import TARGETS, Verdict, judge
from bridge.local.downloads.cache import say

DOCS = Path(__file__).parents[1] / "docs/reference"
_LEAST_ROUNDS = 3
_HEADINGS = ["Workload", "Code", "Rows", "Unit", "walbridge", "Against", "Ratio", "Target", "Result"]
_GENERATED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def _cells(results: Results, verdict: Verdict) -> list[str]:
    target, theirs, saved = verdict.target, verdict.theirs, results.workloads[verdict.target.workload]
    bound = f"≥ {target.at_least:g}" if target.at_least else f"≤ {target.at_most:g}" if target.at_most else ""
    return [
        target.title,
        saved.get("revision", ""),
        "" if target.workload == "idle" else f"{saved['rows']:,}",
        target.measure,
        str(verdict.ours),
        f"{target.rival_workload or theirs.contestant}: {theirs}" if theirs else "",
        number(verdict.value) if theirs else "",
        bound,
        bound and ("met" if verdict.is_met else "MISSED"),
    ]


def table(results: Results, workloads: Collection[str]) -> str:
    """In Markdown, padded to be read in a terminal too."""
    verdicts = [verdict for verdict in judge(results) if verdict.target.workload in workloads]
    rows = [_HEADINGS, *(_cells(results, verdict) for verdict in verdicts)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    notes = _notes(results, workloads)
    bounded = {target for target in TARGETS if target.at_least or target.at_most}
    if unmeasured := bounded - {verdict.target for verdict in verdicts}:
        notes.append(f"{len(unmeasured)} of the {len(bounded)} targets were not measured.")
    return "\n".join([*lines, "", *(f"- {note}" for note in notes), ""])


def _notes(results: Results, workloads: Collection[str]) -> list[str]:
    occasions: dict[str, list[str]] = {}
    notes = []
    for name in workloads:
        saved = results.workloads[name]
        occasions.setdefault(f"Measured on {saved['date']} with {saved['setting']}", []).append(f"`{name}`")
        if saved.get("note"):
            notes.append(f"`{name}`: {saved['note']}")
        notes += [f"FAILED in {name}, {' '.join(failure.split())[:200]}" for failure in saved["failures"]]
    return [f"{occasion}: {', '.join(names)}." for occasion, names in sorted(occasions.items())] + notes


def write_docs(results: Results, workloads: Collection[str], docs: Path = DOCS) -> None:
    """Replaces those workloads among the current figures, and leaves the others as they are."""
    current = Results(docs / "benchmarks.json")
    for name in workloads:
        saved = results.workloads[name]
        if saved.get("rounds", 0) < _LEAST_ROUNDS or saved["failures"]:
            say(f"{name} stays out of the docs, which need {_LEAST_ROUNDS} rounds with no failure.")
        else:
            current.workloads[name] = saved
    current.save()
    page = docs / "benchmarks.md"
    picture = "![Rows a second beside Debezium](benchmarks.svg)"
    section = f"\n{picture}\n\n{table(current, current.workloads)}\n"
    page.write_text(_GENERATED.sub(lambda _: section, page.read_text(encoding="utf-8")), encoding="utf-8")
    (docs / "benchmarks.svg").write_text(chart(current), encoding="utf-8")
