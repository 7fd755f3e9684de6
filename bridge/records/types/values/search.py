"""Full text search: tsvector and tsquery."""

from typing import NamedTuple

from bridge.records.types.values.reader import Reader

_OPERAND, _OPERATOR = 1, 2
# How tightly each binds, from loosest to tightest.
_OR, _AND, _PHRASE, _NOT, _LEXEME = range(5)
_BINDINGS = {1: _NOT, 2: _AND, 3: _OR, 4: _PHRASE}


class _Term(NamedTuple):
    binding: int
    text: str

    def within(self, binding: int) -> str:
        return f"( {self.text} )" if self.binding < binding else self.text


def print_tsvector(reader: Reader) -> str:
    entries = []
    for _ in range(reader.count()):
        lexeme = _quote(reader.terminated_text())
        positions = reader.unpack(f"{reader.integer(2, signed=False)}H")
        listed = ",".join(
            f"{position & 0x3FFF}{('', 'C', 'B', 'A')[position >> 14]}" for position in positions
        )
        entries.append(f"{lexeme}:{listed}" if listed else lexeme)
    return " ".join(entries)


def print_tsquery(reader: Reader) -> str:
    # An operator comes before its right operand, and that before its left. Read backwards, they need a
    # stack and no recursion, however long the query is.
    stack: list[_Term] = []
    for item in reversed([_read_item(reader) for _ in range(reader.count())]):
        if item.binding == _LEXEME:
            stack.append(item)
        elif item.binding == _NOT:
            stack.append(_Term(_NOT, "!" + stack.pop().within(_NOT)))
        else:
            right = stack.pop().within(_NOT if item.binding == _PHRASE else item.binding)
            stack.append(_Term(item.binding, f"{stack.pop().within(item.binding)} {item.text} {right}"))
    if len(stack) > 1:
        raise ValueError("an operand has no operator")
    return stack[0].text if stack else ""


def _read_item(reader: Reader) -> _Term:
    kind = reader.integer(1)
    if kind == _OPERAND:
        weights, prefix = reader.unpack("BB")
        marks = "*" * bool(prefix) + "".join(name for at, name in enumerate("ABCD") if weights & 8 >> at)
        return _Term(_LEXEME, _quote(reader.terminated_text()) + (f":{marks}" if marks else ""))
    if kind != _OPERATOR:
        raise ValueError("neither an operand nor an operator")
    binding = _BINDINGS[reader.integer(1)]
    if binding == _PHRASE:
        distance = reader.integer(2)
        return _Term(binding, "<->" if distance == 1 else f"<{distance}>")
    return _Term(binding, {_OR: "|", _AND: "&", _NOT: "!"}[binding])


def _quote(lexeme: str) -> str:
    return "'" + lexeme.replace("\\", "\\\\").replace("'", "''") + "'"
