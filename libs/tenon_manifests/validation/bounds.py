"""Checks for the pattern, range and length that a CRD's schema puts on a field."""

import re

from tenon_manifests.errors import quoted
from tenon_manifests.validation.names import Problems


def pattern_problems(at: str, text: str | None, pattern: str, expected: str) -> Problems:
    if text is not None and not re.fullmatch(pattern, text):
        yield f"{at}: {quoted(text)} is not {expected}"


def range_problems(at: str, number: int | None, least: int, most: int) -> Problems:
    if number is not None and not least <= number <= most:
        yield f"{at}: {number} must be between {least} and {most}"


def count_problems(at: str, count: int, most: int) -> Problems:
    if count > most:
        yield f"{at}: {count} items are over the limit of {most}"
