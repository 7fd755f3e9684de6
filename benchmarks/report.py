"""Results as a table, and as the chart and the table of docs/reference/benchmarks.md."""

import re
from collections.abc import Collection
from html import escape
from pathlib import Path

from benchmarks.results import Results, number
from benchmarks.targets import TARGETS, Verdict, judge

DOCS = Path(__file__).parents[1] / "docs/reference"
_HEADINGS = ["Workload", "Rows", "Unit", "walbridge", "Against", "Ratio", "Target", "Result"]
_GENERATED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
_COLOURS = {"walbridge": "#1f6feb", "Debezium": "#8c959f"}


def _cells(results: Results, verdict: Verdict) -> list[str]:
    target, theirs = verdict.target, verdict.theirs
    bound = f"≥ {target.at_least:g}" if target.at_least else f"≤ {target.at_most:g}" if target.at_most else ""
    return [
        target.title,
        "" if target.workload == "idle" else f"{results.workloads[target.workload]['rows']:,}",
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
    shown = {name: results.workloads[name] for name in workloads if name in results.workloads}
    notes = sorted({f"Measured on {saved['date']}: {saved['setting']}." for saved in shown.values()})
    if unmeasured := len(TARGETS) - len(verdicts):
        notes.append(f"{unmeasured} of the {len(TARGETS)} targets were not measured.")
    for name, saved in shown.items():
        notes += [f"FAILED in {name}, {' '.join(failure.split())[:200]}" for failure in saved["failures"]]
    return "\n".join([*lines, "", *notes, ""])


def chart(results: Results) -> str:
    """Rows a second as multiples of Debezium's, with a tick at each target."""
    verdicts = [
        verdict
        for verdict in judge(results)
        if (verdict.target.rival, verdict.target.measure) == ("debezium", "rows/s")
    ]
    left, step, height = 190, 50, 60 + 50 * len(verdicts)
    unit = 380 / max([5, *(verdict.value for verdict in verdicts)])
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" width="760" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="760" height="{height}" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Rows a second, as multiples of Debezium\'s. '
        "The red tick is the target.</text>",
    ]
    for index, verdict in enumerate(verdicts):
        assert verdict.theirs and verdict.target.at_least
        top, tick = 46 + step * index, left + verdict.target.at_least * unit
        title = escape(verdict.target.title)
        parts.append(f'<text x="{left - 10}" y="{top + 22}" text-anchor="end">{title}</text>')
        for y, name, ratio, figure, clear_of in (
            (top, "walbridge", verdict.value, verdict.ours, tick),
            (top + 19, "Debezium", 1, verdict.theirs, 0),
        ):
            label = f"{name} {number(figure.median)}" + (f" ({number(ratio)}×)" if clear_of else "")
            parts += [
                f'<rect x="{left}" y="{y}" width="{ratio * unit:.0f}" height="17" fill="{_COLOURS[name]}"/>',
                f'<text x="{max(left + ratio * unit, clear_of) + 8:.0f}" y="{y + 13}">{label}</text>',
            ]
        parts.append(f'<rect x="{tick - 1:.0f}" y="{top - 3}" width="2" height="23" fill="#cf222e"/>')
    return "\n".join([*parts, "</svg>", ""])


def write_docs(results: Results, docs: Path = DOCS) -> None:
    page = docs / "benchmarks.md"
    picture = "![Rows a second beside Debezium](benchmarks.svg)"
    section = f"\n{picture}\n\n{table(results, results.workloads)}\n"
    page.write_text(_GENERATED.sub(lambda _: section, page.read_text(encoding="utf-8")), encoding="utf-8")
    (docs / "benchmarks.svg").write_text(chart(results), encoding="utf-8")
    results.save(docs / "benchmarks.json")
