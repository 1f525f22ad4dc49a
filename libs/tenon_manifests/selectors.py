"""Converts label and node selectors, from objects and from query strings, to requirements."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import cast, get_args

from tenon_manifests.cancellation import checkpoint
from tenon_manifests.errors import InputError, quoted
from tenon_manifests.objects.base import Expression, LabelSelector, NodeSelector, NodeSelectorTerm
from tenon_manifests.validation.names import bad_key, bad_value, is_label_key, is_label_value
from tenon_model.labels import NODE_NAME
from tenon_model.pod import NodeChoice
from tenon_model.requirement import (
    Operator,
    Requirement,
    Requirements,
    Selector,
    combine,
    equalities,
)

_OPERATORS = get_args(Operator)
_WORD = r"[^\s!=<>(),]"
_CLAUSE = rf"""(?x) \s*+ (?:
    ! \s*+ (?P<absent>{_WORD}++)
  | (?P<key>{_WORD}++) \s*+ (?:
        (?P<sign>==|!=|=|<|>) \s*+ (?P<value>{_WORD}*+)
      | (?P<word>in|notin) \s*+ \( (?P<values>[^()]*+) \)
    )?
) \s*+ (?P<end>,|\Z)"""
_MEANINGS: dict[str, Operator] = {
    "=": "In",
    "==": "In",
    "!=": "NotIn",
    ">": "Gt",
    "<": "Lt",
    "in": "In",
    "notin": "NotIn",
}


def requirement_of(expression: Expression, key: str = "", min_values: int = 0) -> Requirement:
    """Converts one expression.

    An unknown operator, which only a running pod can have because it skips validation, matches
    nothing.
    """
    checkpoint()
    key = key or expression.key
    if expression.operator not in _OPERATORS:
        return Requirement(key)
    return Requirement.of(key, cast(Operator, expression.operator), expression.values, min_values)


def selector_of(selector: LabelSelector | None, more: Iterable[Requirement] = ()) -> Selector:
    if selector is None:
        return None
    wanted = equalities(selector.match_labels)
    if selector.match_expressions or more:
        return combine(chain(wanted, map(requirement_of, selector.match_expressions), more))
    return wanted


def node_term_of(term: NodeSelectorTerm) -> Requirements:
    names = (requirement_of(each, NODE_NAME) for each in term.match_fields)
    return combine(chain(map(requirement_of, term.match_expressions), names))


def node_choice_of(selector: NodeSelector) -> NodeChoice:
    """Converts a node selector. An empty term matches no node, so it is left out."""
    return tuple(filter(None, map(node_term_of, selector.node_selector_terms)))


def parse_selector(text: str) -> Requirements:
    """A selector as `kubectl -l` takes it: `a=b,c!=d,e in (f,g),h notin (i),j,!k,l>3`."""
    found: list[Requirement] = []
    position, is_done = 0, not text.strip()
    while not is_done:
        clause = re.compile(_CLAUSE).match(text, position)
        if clause is None:
            rest = quoted(text[position:])
            raise InputError(f"labelSelector: expected key=value or key in (a,b), found {rest}")
        found.append(_clause_requirement(clause))
        position, is_done = clause.end(), not clause["end"]
    return combine(found)


def _clause_requirement(clause: re.Match[str]) -> Requirement:
    key, sign = clause["absent"] or clause["key"], clause["sign"] or clause["word"]
    if not is_label_key(key):
        raise InputError(bad_key("labelSelector", key))
    if not sign:
        return Requirement.of(key, "DoesNotExist" if clause["absent"] else "Exists")
    listed = clause["values"] if clause["word"] else clause["value"]
    values = [each.strip() for each in listed.split(",")]
    for value in values:
        if not is_label_value(value):
            raise InputError(bad_value("labelSelector", value))
        if sign in ("<", ">") and not value.isdigit():
            raise InputError(f"labelSelector: {key}{sign} needs an integer, found {quoted(value)}")
    return Requirement.of(key, _MEANINGS[sign], values)
