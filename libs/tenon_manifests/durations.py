"""Parses durations in Go's syntax, such as `1h30m`, `0.5s` and `50ms`."""

import re

from tenon_manifests.errors import quoted

_PER_SECOND = {"ns": 1e9, "us": 1e6, "\N{MICRO SIGN}s": 1e6, "\N{GREEK SMALL LETTER MU}s": 1e6}
_PER_SECOND["ms"] = 1e3
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_UNITS = "|".join([*_PER_SECOND, *_SECONDS])
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({_UNITS})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_PART.pattern})+)")
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in 64 bits.


def parse_duration(text: str) -> float:
    """The duration in seconds. It cannot be negative."""
    if len(text) > 64 or not _DURATION.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a duration, such as 50ms, 30s, 5m or 1h30m")
    seconds = sum(
        float(number) * _SECONDS.get(unit, 1) / _PER_SECOND.get(unit, 1)
        for number, unit in _PART.findall(text)
    )
    if seconds > _LONGEST:
        raise ValueError(f"{quoted(text)} is over 292 years, the longest duration")
    return float(seconds)
