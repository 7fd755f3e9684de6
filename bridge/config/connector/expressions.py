"""Java's regular expressions, as our topic templates and as our patterns of tables and columns."""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence

from bridge.config.connector.settings import NoCounterpart
from bridge.config.name_expressions import portable

# An expression for each part of a dotted name.
Name = tuple[str, ...]
ANY = ".*"

_MOST_NAMES = 2000
_LONGEST = 10_000
_POSIX = {"Alpha": "A-Za-z", "Digit": "0-9", "Alnum": "A-Za-z0-9", "Lower": "a-z", "Upper": "A-Z"}
_CLASS = r"\[\^?\]?(?:\\.|[^\]\\])*\]"
_TOKEN = re.compile(rf"{_CLASS}|\\.|\((?:\?(?:[:=!]|P<\w+>))?|\{{\d+(?:,\d*)?\}}|.", re.DOTALL)
_LITERAL = re.compile(r"\\[^A-Za-z0-9]|[^\\.\[\](){}|*+?^$]")
_DOTS = (".", r"\.", "[.]", r"[\.]")


def compiled(java: str) -> re.Pattern[str]:
    text = re.sub(r"\\Q(.*?)(?:\\E|$)", lambda quoted: re.escape(quoted[1]), java)
    text = re.sub(r"(?<!\\)\(\?<(?=[A-Za-z])", "(?P<", text)
    text = re.sub(rf"{_CLASS}|\\p\{{\w+\}}|\\.", _without_posix, text)
    try:
        with warnings.catch_warnings(action="error"):
            # Python warns of the nested and intersected classes that it would read otherwise than Java.
            return re.compile(text, re.ASCII)
    except (re.error, FutureWarning, RecursionError, OverflowError):
        raise NoCounterpart(
            f"{java[:100]!r} is not a regular expression that Python reads as Java does"
        ) from None


def _without_posix(token: re.Match[str]) -> str:
    text = re.sub(r"\\p\{(\w+)\}", lambda named: _POSIX.get(named[1], named[0]), token[0])
    return text if token[0].startswith("[") or text == token[0] else f"[{text}]"


def rewrite(java: str, replacement: str) -> tuple[str, str]:
    """An expression and its template, where Java has `$1` and `${name}`."""
    expression = compiled(java)

    def group(found: re.Match[str]) -> str:
        escaped, name, digits = found.groups()
        if not digits:
            return escaped or f"{{{name}}}"
        # Java takes as many digits as still name a group.
        length = max((n for n in range(1, 4) if int(digits[:n]) <= expression.groups), default=1)
        return f"{{{int(digits[:length])}}}{digits[length:]}"

    return expression.pattern, re.sub(r"\\(.)|\$\{(\w+)\}|\$([0-9]+)", group, replacement)


def split_list(text: str) -> list[str]:
    """Debezium splits at every comma that has no backslash."""
    return [entry.strip().replace(r"\,", ",") for entry in re.split(r"(?<!\\),", text) if entry.strip()]


def names(java: str, length: int) -> list[Name]:
    """All the ways in which the expression matches `length` names, which hold no dots, joined by dots."""
    if len(java) > _LONGEST:
        raise NoCounterpart(f"an expression is longer than {_LONGEST:,} characters")
    text = compiled(java.removeprefix("(?i)")).pattern
    if ("(", "?") in itertools.pairwise(_TOKEN.findall(text)):
        raise NoCounterpart(f"{java[:100]!r} has a flag, or a kind of group that patterns lack")
    found: dict[Name, None] = {}
    for atoms in _limited(_sequences(_TOKEN.findall(text))):
        splits = list(_limited(_splits(atoms, length)))
        # In `public.order.*` the first dot is surely meant as one, although it could match within a schema's name.
        meant = [split for split in splits if "." not in split[0]] or splits
        for split in meant:
            if any(atom.startswith(("(?=", "(?!", "(?<")) for part in split[:-1] for atom in part):
                raise NoCounterpart(f"{java[:100]!r} looks ahead across the parts of a name")
            found[tuple("".join(part) for part in split)] = None
    for part in {part for name in found for part in name}:
        try:
            portable(part)
        except ValueError as error:
            raise NoCounterpart(str(error)) from None
    return list(found)


def _limited(items: Iterator[list[str]] | Iterator[list[list[str]]]) -> Iterator[list]:  # type: ignore[type-arg]
    yield from itertools.islice(items, _MOST_NAMES)
    if next(items, None) is not None:
        raise NoCounterpart(f"an expression stands for more than {_MOST_NAMES:,} patterns")


def _sequences(tokens: Sequence[str]) -> Iterator[list[str]]:
    """Writes out alternatives. An atom is a character, a class or a group, with its quantifier."""
    branches: list[list[list[str]]] = [[]]
    depth = 0
    for token in tokens:
        is_quantifier = token in ("*", "+", "?") or (token[0] == "{" and len(token) > 1)
        if depth or is_quantifier:
            branches[-1][-1].append(token)
        elif token == "|":
            branches.append([])
        elif token not in ("^", "$"):
            branches[-1].append([token])
        depth += token.startswith("(") - (token == ")")
    for branch in branches:
        for chosen in itertools.product(*(list(_limited(_choices(atom))) for atom in branch)):
            yield [atom for choice in chosen for atom in choice]


def _choices(atom: list[str]) -> Iterator[list[str]]:
    if atom[-1] == "?" and atom[-2] in ("*", "+"):
        atom = atom[:-1]
    is_group = atom[0].startswith("(") and atom[0] not in ("(?=", "(?!")
    if is_group and atom[-1] == ")":
        yield from _sequences(atom[1:-1])
    elif atom[-1] == "?" and (len(atom) == 2 or (is_group and atom[-2] == ")")):
        yield []
        yield from _choices(atom[:-1])
    else:
        yield ["".join("(" if token.startswith("(?P") else token for token in atom)]


def _splits(atoms: list[str], length: int) -> Iterator[list[list[str]]]:
    if length == 1:
        if atoms and not set(atoms) & set(_DOTS[1:]):
            yield [atoms]
        return
    for at, atom in enumerate(atoms):
        head, tail = atoms[:at], atoms[at + 1 :]
        if atom not in _DOTS:
            if not _takes_dot(atom):
                continue
            if atom[-1] not in "*+" or atom[0] == "(":
                raise NoCounterpart(f"it is unclear whether {atom!r} stands for the dot between two names")
            # The dot falls within a run such as `.*`, which goes on at both sides.
            head, tail = [*head, atom[:-1] + "*"], [atom[:-1] + "*", *tail]
        if head:
            yield from ([head, *rest] for rest in _splits(tail, length - 1))
        if atom in _DOTS[1:]:
            return


def _takes_dot(atom: str) -> bool:
    if atom.startswith(("(?=", "(?!")):
        return False
    tokens = [token for token in _TOKEN.findall(atom) if token == "." or token[0] in "[\\"]
    return any(re.fullmatch(token, ".") for token in tokens)


def literal(part: str) -> str | None:
    """The one name that the expression matches, letter case aside."""
    tokens = _TOKEN.findall(part)
    return "".join(token[-1] for token in tokens) if all(map(_LITERAL.fullmatch, tokens)) else None


def literals(name: Name) -> list[str] | None:
    texts = [text for part in name if (text := literal(part))]
    return texts if len(texts) == len(name) else None


def matches(part: str, text: str) -> bool:
    return bool(re.fullmatch(part, text, re.IGNORECASE | re.ASCII))


def covers(wide: Name, narrow: Name) -> bool:
    """True only where it is plain that the first matches all that the second does."""
    return all(
        first in (ANY, ".+", second) or ((text := literal(second)) is not None and matches(first, text))
        for first, second in zip(wide, narrow, strict=False)
    )


def common(first: Name, second: Name) -> Name | None:
    """What both match."""
    parts = []
    for one, other in zip(first, second, strict=True):
        if covers((one,), (other,)) or covers((other,), (one,)):
            parts.append(other if covers((one,), (other,)) else one)
        elif literal(one) or literal(other):
            return None
        else:
            parts.append(f"(?={one}$){other}")
    return tuple(parts)


def pattern(name: Name) -> str:
    """As the configuration writes it: with `*` where that is enough, and else between slashes."""
    return ".".join(map(_part_pattern, name))


def _part_pattern(part: str) -> str:
    pieces = [literal(piece) for piece in re.split(r"(?<!\\)\.\*", ANY if part == ".+" else part)]
    if None in pieces:
        if "/" in part:
            raise NoCounterpart(f"{part[:100]!r} has a slash")
        return f"/{part}/"
    quoted = [
        re.sub(r"[^\w$-]+", lambda odd: '"' + odd[0].replace('"', '""') + '"', one or "") for one in pieces
    ]
    return re.sub(r"\*\*+", "*", "*".join(quoted))
