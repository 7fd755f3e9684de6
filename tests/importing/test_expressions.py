"""Debezium's lists and the patterns made of them pick the same tables."""

import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from bridge.config.connector import expressions
from bridge.config.connector.settings import NoCounterpart
from bridge.config.patterns import PatternSet

NAMES = ["a", "A", "b", "ab", "a1", "a_b", "b12", "é", "a b"]
PIECES = [
    "a",
    "b",
    "_",
    " ",
    "é",
    ".*",
    ".+",
    "[ab]",
    "[^a]",
    r"\d+",
    r"\w*",
    "(a|b1)",
    "(?:_b)?",
    "b{1,2}",
    "a*",
]
PARTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)
EXPRESSIONS = st.tuples(PARTS, PARTS).map(r"\.".join) | st.tuples(PARTS, PARTS).map(".*".join)


@given(st.lists(EXPRESSIONS, min_size=1, max_size=2).map("|".join))
def test_patterns_match_what_the_expression_does_unless_it_is_refused(java):
    try:
        patterns = PatternSet([expressions.pattern(name) for name in expressions.names(java, 2)], 2)
    except NoCounterpart as why:
        assert "[^a]" in str(why)
        return
    for name in itertools.product(NAMES, NAMES):
        assert patterns.matches(*name) == bool(re.fullmatch(java, ".".join(name), re.I | re.A)), name


def test_javas_own_syntax():
    (name,) = expressions.names(r"(?i)^\Qa+b\E\.\p{Digit}+$", 2)
    assert expressions.pattern(name) == 'a"+"b./[0-9]+/'
    assert expressions.split_list(r"a{1\,2}, b,") == ["a{1,2}", "b"]
