"""`[mirror.layout."schema.table"]`: how one table is laid out in Iceberg."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from bridge.config.fields import CasedProperties, FoldCase, Section, TablePattern, is_secret_name

_COLUMN = r'(?P<column>"(?:[^"]|"")+"|[^\s",()]+)'
_TERMS = (
    _COLUMN,
    rf"(?P<transform>year|month|day|hour)s?\s*\(\s*{_COLUMN}\s*\)",
    rf"(?P<transform>bucket|truncate)\s*\(\s*(?P<width>[1-9][0-9]{{0,8}})\s*,\s*{_COLUMN}\s*\)",
)
_ORDER = r"(?:\s+(?P<direction>asc|desc))?(?:\s+nulls\s+(?P<nulls>first|last))?"
_FIXED_PROPERTIES = {
    r"walbridge\..*": "the mirror keeps its own state there",
    r"format-version": "set mirror.format_version",
    r"write\.(merge|update|delete)\.mode": "set mirror.write_mode",
    r"write\.(delete\.)?format\.default": "the mirror writes Parquet",
    r"write\.wap\.enabled": "the mirror publishes its own snapshots",
}


class Term(NamedTuple):
    """One entry of `partition_by` or `sort_by`."""

    column: str
    # A quoted name is taken exactly. Any other may differ from the column's in case.
    quoted: bool
    transform: str = "identity"
    # The number of buckets, or the width to truncate to.
    width: int = 0
    descending: bool = False
    nulls_first: bool = True

    @classmethod
    def parse(cls, text: str, *, ordered: bool) -> "Term":
        for form in _TERMS:
            if found := re.fullmatch(form + _ORDER * ordered, text.strip(), re.IGNORECASE):
                name = found["column"]
                words = {key: word.lower() for key, word in found.groupdict().items() if word}
                quoted, descending = name.startswith('"'), words.get("direction") == "desc"
                return cls(
                    name[1:-1].replace('""', '"') if quoted else name,
                    quoted,
                    words.get("transform", "identity"),
                    int(words.get("width", 0)),
                    descending,
                    # Iceberg's default, as Spark's.
                    words.get("nulls", "last" if descending else "first") == "first",
                )
        raise ValueError(
            f"{text[:80]!r} is not a column, year(c), month(c), day(c), hour(c), bucket(N, c) or truncate(N, c)"
            + ", with asc or desc and nulls first or last if wanted" * ordered
        )


def _split_terms(value: object) -> object:
    if isinstance(value, str):
        terms = re.findall(r'(?:"[^"]*"|\((?:"[^"]*"|[^)"])*\)|[^,])+', value)
        return [term.strip() for term in terms if term.strip()]
    return value


def _terms(*, ordered: bool) -> AfterValidator:
    def check(texts: tuple[str, ...]) -> tuple[str, ...]:
        terms = [Term.parse(text, ordered=ordered) for text in texts]
        if len({(term.column, term.transform, term.width) for term in terms}) < len(terms):
            raise ValueError("it lists one entry twice")
        return texts

    return AfterValidator(check)


def _table_properties(properties: dict[str, str]) -> dict[str, str]:
    for name in properties:
        for expression, reason in _FIXED_PROPERTIES.items():
            if re.fullmatch(expression, name):
                raise ValueError(f"`{name}` cannot be set here: {reason}")
        if is_secret_name(name):
            raise ValueError(f"`{name}` would show a secret to every reader: use mirror.catalog_properties")
    return properties


class Layout(Section):
    mode: Annotated[Literal["current", "soft_delete", "log"], FoldCase] = Field(
        "current",
        description="`current` holds the source's rows, `soft_delete` also the deleted ones, and `log` one row "
        "for each change.",
    )
    partition_by: Annotated[tuple[str, ...], BeforeValidator(_split_terms), _terms(ordered=False)] = Field(
        (),
        description="Columns, or `year(c)`, `month(c)`, `day(c)`, `hour(c)`, `bucket(N, c)`, `truncate(N, c)`.",
    )
    sort_by: Annotated[tuple[str, ...], BeforeValidator(_split_terms), _terms(ordered=True)] = Field(
        (),
        description="The same, each with `asc` or `desc` and `nulls first` or `nulls last`. Default: the key.",
    )
    properties: Annotated[CasedProperties, AfterValidator(_table_properties)] = Field(
        {}, description="Iceberg's table properties."
    )


def _name_unknown_keys(layouts: object) -> object:
    for table, layout in layouts.items() if isinstance(layouts, dict) else ():
        if not isinstance(layout, dict):
            raise ValueError('each table needs a section of its own, as in [mirror.layout."public.events"]')
        if unknown := sorted(layout.keys() - Layout.model_fields.keys()):
            raise ValueError(
                f"{table[:80]} has the unknown key `{unknown[0][:80]}`; it takes {', '.join(Layout.model_fields)} "
                '(a name with a dot needs quotes, as in [mirror.layout."public.events"])'
            )
    return layouts


Layouts = Annotated[dict[TablePattern, Layout], BeforeValidator(_name_unknown_keys)]
