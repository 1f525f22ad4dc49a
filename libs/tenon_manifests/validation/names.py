"""The syntax of names, labels and selectors."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from tenon_manifests import input_limits
from tenon_manifests.errors import quoted, suggestion
from tenon_manifests.objects.base import Expression, LabelSelector, NodeSelectorTerm, Taint
from tenon_model.taint import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE

Problems = Iterator[str]

EFFECTS = (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE)
SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")

SUBDOMAIN_RULE = (
    "up to 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end"
)
_LABEL_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"

_DNS_PART = r"[a-z0-9]++(?:-++[a-z0-9]++)*+"
_SUBDOMAIN = re.compile(rf"{_DNS_PART}(?:\.{_DNS_PART})*+")
_LABEL_PART = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_LONGEST_KEY = 253 + 1 + 63


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    if text.isalnum():  # The usual case, and much quicker than the pattern.
        return len(text) <= 63 and text.isascii()
    return not text or _LABEL_PART.fullmatch(text) is not None


def is_label_key(text: str) -> bool:
    return len(text) <= _LONGEST_KEY and _is_qualified_name(text)


@lru_cache(maxsize=4096)
def _is_qualified_name(text: str) -> bool:
    domain, slash, name = text.rpartition("/")
    return _LABEL_PART.fullmatch(name) is not None and (not slash or is_subdomain(domain))


def bad_key(at: str, key: str) -> str:
    return f"{at}: {quoted(key)} is not a label key: an optional domain and '/', then {_LABEL_RULE}"


def bad_value(at: str, value: str) -> str:
    return f"{at}: {quoted(value)} is not a label value: {_LABEL_RULE}"


def bad_choice(at: str, value: str, choices: Collection[str]) -> str:
    near = suggestion(value, choices) if value else ""
    return f"{at}: {quoted(value)} is not one of {', '.join(choices)}{near}"


def label_problems(at: str, labels: Mapping[str, str]) -> Problems:
    if len(labels) > input_limits.LABELS:
        yield f"{at}: {len(labels):,} labels are over the limit of {input_limits.LABELS:,}"
        return
    for key, value in labels.items():
        if not is_label_key(key):
            yield bad_key(at, key)
        elif not is_label_value(value):
            yield bad_value(f"{at}.{key}", value)


def selector_problems(at: str, selector: LabelSelector) -> Problems:
    yield from label_problems(f"{at}.matchLabels", selector.match_labels)
    for index, each in enumerate(selector.match_expressions):
        yield from _expression_problems(f"{at}.matchExpressions[{index}]", each, SET_OPERATORS)


def node_term_problems(at: str, term: NodeSelectorTerm, *, any_values: bool = False) -> Problems:
    operators = (*SET_OPERATORS, "Gt", "Lt")
    for index, each in enumerate(term.match_expressions):
        here = f"{at}.matchExpressions[{index}]"
        yield from _expression_problems(here, each, operators, any_values=any_values)
    for index, each in enumerate(term.match_fields):
        here = f"{at}.matchFields[{index}]"
        if each.key != "metadata.name":
            yield bad_choice(f"{here}.key", each.key, ["metadata.name"])
        if each.operator not in ("In", "NotIn"):
            yield bad_choice(f"{here}.operator", each.operator, ["In", "NotIn"])
        if len(each.values) != 1 or not is_subdomain(each.values[0]):
            yield f"{here}.values: must be only one value, a node's name"


def _expression_problems(
    at: str, expression: Expression, operators: tuple[str, ...], *, any_values: bool = False
) -> Problems:
    operator, values = expression.operator, expression.values
    if not is_label_key(expression.key):
        yield bad_key(f"{at}.key", expression.key)
    if operator not in operators:
        yield bad_choice(f"{at}.operator", operator, operators)
    elif operator in ("In", "NotIn") and not values:
        yield f"{at}.values: must be specified when the operator is {operator}"
    elif operator in ("Exists", "DoesNotExist") and values:
        yield f"{at}.values: may not be specified when the operator is {operator}"
    elif operator in ("Gt", "Lt") and len(values) != 1:
        yield f"{at}.values: must be a single value when the operator is {operator}"
    if not any_values:
        yield from (bad_value(f"{at}.values", each) for each in values if not is_label_value(each))


def taint_problems(at: str, taints: tuple[Taint, ...]) -> Problems:
    for index, taint in enumerate(taints):
        if not is_label_key(taint.key):
            yield bad_key(f"{at}[{index}].key", taint.key)
        if not is_label_value(taint.value):
            yield bad_value(f"{at}[{index}].value", taint.value)
        if taint.effect not in EFFECTS:
            yield bad_choice(f"{at}[{index}].effect", taint.effect, EFFECTS)
