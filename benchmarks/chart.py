"""Rows a second as multiples of Debezium's, beside what the server alone can decode."""

from html import escape
from typing import NamedTuple

from benchmarks.contestants import SERVER_ALONE
from benchmarks.results import Results, number
from benchmarks.targets import Verdict, judge

_COLOURS = {"walbridge": "#1f6feb", "Debezium": "#8c959f", "The server alone": "#d8dee4"}
_WIDTH, _LEFT, _LONGEST_BAR, _LINE, _GAP, _TOP = 820, 190, 380, 19, 12, 46


class _Group(NamedTuple):
    title: str
    # All in rows a second.
    bars: dict[str, float]
    target: float | None

    def multiple(self, rate: float) -> float:
        return rate / self.bars["Debezium"]


def chart(results: Results) -> str:
    rates = [each for each in judge(results) if each.target.measure == "rows/s"]
    groups = [_group(each, rates) for each in rates if each.target.rival == "debezium"]
    ends = [group.multiple(rate) for group in groups for rate in (*group.bars.values(), group.target or 0)]
    unit, top, parts = _LONGEST_BAR / max([5, *ends]), _TOP, []
    for group in groups:
        parts += _drawn(group, top, unit)
        top += _LINE * len(group.bars) + _GAP
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{_WIDTH}" height="{top}" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Rows a second, as multiples of Debezium\'s. '
        "The red tick is the target.</text>",
    ]
    return "\n".join([*head, *parts, "</svg>", ""])


def _group(verdict: Verdict, rates: list[Verdict]) -> _Group:
    """The tick is at the workload's first target, whichever rival that names."""
    assert verdict.theirs
    bars, targets = {"walbridge": verdict.ours.median, "Debezium": verdict.theirs.median}, []
    for other in rates:
        if other.theirs and (other.target.workload, other.ours) == (verdict.target.workload, verdict.ours):
            if other.target.rival == SERVER_ALONE:
                bars["The server alone"] = other.theirs.median
            if other.target.at_least:
                targets.append(other.target.at_least * other.theirs.median)
    return _Group(verdict.target.title, bars, targets[0] if targets else None)


def _drawn(group: _Group, top: int, unit: float) -> list[str]:
    parts = [f'<text x="{_LEFT - 10}" y="{top + 13}" text-anchor="end">{escape(group.title)}</text>']
    tick = group.multiple(group.target or 0) * unit
    for line, (name, rate) in enumerate(group.bars.items()):
        y, length = top + _LINE * line, group.multiple(rate) * unit
        label = f"{name} {number(rate)}" + f" ({number(group.multiple(rate))}×)" * (name != "Debezium")
        parts += [
            f'<rect x="{_LEFT}" y="{y}" width="{length:.0f}" height="17" fill="{_COLOURS[name]}"/>',
            f'<text x="{_LEFT + max(length, 0 if line else tick) + 8:.0f}" y="{y + 13}">{label}</text>',
        ]
    if group.target:
        parts.append(f'<rect x="{_LEFT + tick - 1:.0f}" y="{top - 3}" width="2" height="21" fill="#cf222e"/>')
    return parts
