"""The errors for input that cannot be read or that Kubernetes would reject, and their wording."""

from collections.abc import Iterable
from functools import lru_cache

from tenon_manifests.cancellation import checkpoint
from tenon_model.text import printable

FieldPath = tuple[str | int, ...]

_LONGEST_QUOTE = 80


class InputError(ValueError):
    """Input that cannot be used. The message names the file, line, object and field."""


class TooLarge(InputError):
    """Input that is over one of the documented limits."""


class Refused(Exception):
    """An object is well formed, but the API server would reject it."""


class FieldError(ValueError):
    """A value of the wrong type, before it is known which file and line it is on."""

    def __init__(self, path: FieldPath, problem: str) -> None:
        super().__init__(f"{spelt(path)}: {problem}" if path else problem)
        self.path = path


def spelt(path: FieldPath) -> str:
    """Writes a path as Kubernetes does, such as `spec.containers[0].name`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{excerpt(step)}" for step in path)
    return "".join(steps).removeprefix(".")


def excerpt(text: str, longest: int = 320) -> str:
    """Shortens a user's text and makes it safe to print."""
    return printable(text if len(text) <= longest else f"{text[:longest]}...")


def quoted(text: str) -> str:
    return f'"{excerpt(text, _LONGEST_QUOTE)}"'


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean ...?` if one of the known words is near, or else nothing."""
    checkpoint()
    return _nearest(word[:_LONGEST_QUOTE].lower(), tuple(known))


@lru_cache(maxsize=256)  # One typo in a template recurs in each of its thousands of pods.
def _nearest(word: str, known: tuple[str, ...]) -> str:
    from difflib import get_close_matches  # Slow to import, and needed only for bad input.

    by_lower = {each.lower(): each for each in sorted(known)}
    near = get_close_matches(word, by_lower, n=1, cutoff=0.75)
    return f'; did you mean "{by_lower[near[0]]}"?' if near else ""
