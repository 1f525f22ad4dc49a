"""Parses YAML as kubectl does, from libyaml's events.

PyYAML's own loader is several times slower, expands aliases without bound, and disagrees with
kubectl on `y`, `12:30`, `1e3`, `=`, dates and keys that are not strings.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from tenon_manifests import input_limits
from tenon_manifests.cancellation import checkpoint
from tenon_manifests.documents import too_deep
from tenon_manifests.errors import FieldPath, InputError, TooLarge, excerpt

_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader

_WORDS: dict[str, bool | None] = {
    spelling: meaning
    for meaning, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[+-]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[+-]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][+-]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "float", "int", "null")}
_LONGEST_TYPED = 64  # No boolean or number that Go can hold is spelt longer.
_BYTES_PER_VALUE = 64  # A long string weighs as several values against the alias limit.
_HINTS = (
    (rb"\{\{", "if this is a Helm chart, pass what `helm template` prints"),
    (rb"^ *\t", "indent with spaces, not tabs"),
    (rb"^ *```", "leave out the Markdown fence"),
    (rb"^\s*//", "JSON has no comments"),
    (rb"\xc2\xa0", "a no-break space stands where a space should"),
)


def read_yaml(data: bytes, source: str) -> Iterator[object]:
    try:
        yield from _Builder(data, source).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        problem = excerpt(" ".join(filter(None, (error.problem, error.context))))
        if "maximum nesting depth" in problem:  # libyaml scans ahead, and has a limit of its own.
            raise too_deep(f"{source}:{line}") from error
        raise InputError(f"{source}:{line}: not YAML: {problem}{_hint(data, line)}") from error
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: not UTF-8 text: {error.reason}") from error
    except UnicodeError as error:
        raise InputError(f"{source}: not UTF-8 text") from error


def _hint(data: bytes, line: int) -> str:
    """Guesses the cause of a syntax error from its line and the one before, where it often lies."""
    texts = data.split(b"\n", line)[max(line - 2, 0) : line]
    hints = (hint for text in reversed(texts) for sign, hint in _HINTS if re.search(sign, text))
    return next((f"; {hint}" for hint in hints), "")


@lru_cache(maxsize=8192)
def _plain(text: str) -> object:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[1] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text


class _Builder:
    """Builds Python values from libyaml's events, within the limits on nesting and aliases."""

    def __init__(self, data: bytes, source: str) -> None:
        self._data, self._source = data, source
        self._next: Callable[[], Any] = _Loader(data).get_event
        self._anchors: dict[str, tuple[object, int]] = {}  # The value, and how many it holds.
        self._written = 0
        self._aliased = 0

    def documents(self) -> Iterator[object]:
        while (event := self._next()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                yield self._value(self._next(), 1)

    def _value(self, event: Any, depth: int) -> object:
        form = type(event)
        if form is yaml.AliasEvent:
            return self._alias(event)
        before = self._written + self._aliased
        if form is yaml.ScalarEvent:
            value = event.value
            self._written += 1 + len(value) // _BYTES_PER_VALUE
            is_typed = event.tag in _TYPED_TAGS if event.tag else not event.style
            if is_typed and len(value) <= _LONGEST_TYPED:
                value = _plain(value)
        elif depth > input_limits.NESTING:
            raise too_deep(self._place(event))
        else:
            checkpoint()
            self._written += 1
            is_mapping = form is yaml.MappingStartEvent
            value = self._mapping(depth + 1) if is_mapping else self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._written + self._aliased - before
        return value

    def _sequence(self, depth: int) -> list[object]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, object]:
        """Builds a mapping. The last value of a key wins, even if it comes from `<<`."""
        own: dict[str, object] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, depth)
            value = self._value(self._next(), depth)
            if type(key) is not str:
                own[self._key_text(key, event)] = value
            elif key == "<<" and not getattr(event, "style", None):
                own |= self._merged(value, event)
            else:
                own[key] = value
        return own

    def _key_text(self, key: object, event: Any) -> str:
        if key is None or isinstance(key, dict | list):
            hint = _hint(self._data, event.start_mark.line + 1)
            raise InputError(f"{self._place(event)}: a key must be text or a number{hint}")
        return json.dumps(key)

    def _merged(self, value: object, event: Any) -> dict[str, object]:
        merged: dict[str, object] = {}
        for each in reversed(value) if isinstance(value, list) else (value,):
            if not isinstance(each, dict):
                raise InputError(f"{self._place(event)}: << takes a mapping or a list of them")
            merged |= each
        return merged

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            # The alias is not quoted, because it may be a password that starts with `*`.
            problem = "no anchor of its name ends before this alias; put text in quotes"
            raise InputError(f"{self._place(event)}: {problem}")
        value, size = self._anchors[event.anchor]
        self._aliased += size
        earned = input_limits.ALIASED_VALUES + input_limits.ALIASED_PER_WRITTEN * self._written
        allowed = min(earned, input_limits.ALIASED_VALUES_AT_MOST)
        if self._aliased > allowed:
            place = self._place(event)
            raise TooLarge(f"{place}: alias expansion is over the limit of {allowed:,} values")
        return value

    def _place(self, event: Any) -> str:
        return f"{self._source}:{event.start_mark.line + 1}"


def line_of(data: bytes, document: int, path: FieldPath) -> int:
    """The line of a field, or of the nearest thing around it that is written out."""
    events: Iterator[Any] = yaml.parse(data, _Loader)
    line = 0
    try:
        for _ in range(document + 1):
            next(each for each in events if type(each) is yaml.DocumentStartEvent)
        event = next(events)
        line = event.start_mark.line
        for step in path:
            line, event = next(
                (first.start_mark.line, value)
                for name, first, value in _children(event, events)
                if name == step
            )
    except (StopIteration, yaml.YAMLError):
        pass  # The field came through an alias, or this is JSON that YAML's parser cannot read.
    return line + 1


def _children(parent: Any, events: Iterator[Any]) -> Iterator[tuple[str | int | None, Any, Any]]:
    """Each child's key or index, its first event, and the first event of its value."""
    if not isinstance(parent, yaml.CollectionStartEvent):
        return
    for index, first in enumerate(events):
        if isinstance(first, yaml.CollectionEndEvent):
            return
        if type(parent) is yaml.MappingStartEvent:
            value = next(events)
            yield getattr(first, "value", None), first, value
        else:
            value = first
            yield index, first, value
        depth = int(isinstance(value, yaml.CollectionStartEvent))
        while depth:
            event = next(events)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
