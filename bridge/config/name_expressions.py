"""A regular expression for one part of a name, rewritten so that Python and PostgreSQL read it alike."""

import re

_SEPARATOR = r"\u0001"
_TOKEN = re.compile(
    r"(?P<set>\[\^?\]?(?:\\[^A-Za-z0-9]|\\[dws]|[^\]\\\[])*\]|\\[dwsDWS]|\.)"
    r"|(?P<repeat>(?:[*+?]|\{(?P<counts>\d{1,3}(?:,\d{0,3})?)\})\??)"
    r"|(?P<open>\((?:\?[:=!])?)|(?P<sign>[)|^$])|(?P<character>\\[^A-Za-z0-9]|[^\\\[{])"
)
# PostgreSQL's limit.
_MOST_REPEATS = 255
_SIGNS = {"^": f"(?<![^{_SEPARATOR}])", "$": f"(?![^{_SEPARATOR}])"}
_ASCII = [chr(code) for code in range(2, 128)]


def portable(expression: str) -> str:
    """Letters match in either case, and nothing matches the character that joins the parts. Raises ValueError."""
    fault = f"/{expression[:100]}/ is not a regular expression that patterns allow"
    try:
        re.compile(expression)
    except (re.error, RecursionError, OverflowError):
        raise ValueError(fault) from None
    pieces, groups, position, may_repeat = [], [], 0, False
    while position < len(expression):
        token = _TOKEN.match(expression, position)
        if token is None or (token["repeat"] and not may_repeat):
            raise ValueError(fault)
        text, position = token[0], token.end()
        if any(int(count or 0) > _MOST_REPEATS for count in (token["counts"] or "").split(",")):
            raise ValueError(fault)
        if token["open"]:
            groups.append(text)
        if token["set"] or token["character"]:
            if re.search(r"[^\0-\x7f]-|-[^\0-\x7f]", text):
                raise ValueError(fault)
            pieces.append(_class(text))
            may_repeat = True
        else:
            pieces.append(_SIGNS.get(text, "(?:" if text == "(" else text))
            may_repeat = text == ")" and groups.pop() in ("(", "(?:")
    return f"(?:{''.join(pieces)})"


def _class(text: str) -> str:
    """Lists its members, since the two differ over `\\w` and letter case."""
    member = re.compile(text, re.IGNORECASE | re.ASCII | re.DOTALL).fullmatch
    is_negated = bool(member("\U0010fffd"))
    known = [*_ASCII, *(character for character in text if not character.isascii())]
    listed = [character for character in known if bool(member(character)) != is_negated]
    members = "".join(one if one.isalnum() or not one.isascii() else f"\\u{ord(one):04x}" for one in listed)
    return f"[^{_SEPARATOR}{members}]" if is_negated else f"[{members}]"
