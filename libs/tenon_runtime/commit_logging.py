"""Makes each leader log what it commits.

Everyday work gets a line for each pod and node at `info`. A burst would cost more to log than to
schedule, so a commit that is over the rate limit gets one line, and its details go to `debug`.
"""

import logging
from collections.abc import Iterable
from time import monotonic
from typing import Any

import structlog

from tenon_runtime.term import Term
from tenon_state.log_lines import LogLines, lines_for
from tenon_state.slice import Record

LINES_AT_ONCE = 200
LINES_A_SECOND = 20

_log = structlog.get_logger()


def log_commits(term: Term[Any]) -> None:
    """Logs each commit to the service's own log, until the term ends."""
    log = RateLimitedLog(term.cluster)

    def write(records: list[Record]) -> None:
        log.write(lines for each in records if (lines := lines_for(term.view, each)))

    term.listen(term.own_slice, write)


class RateLimitedLog:
    """Writes one cluster's lines, with a token bucket for each subject that they are about."""

    def __init__(self, cluster: str) -> None:
        self._log = _log.bind(cluster=cluster)
        self._allowances: dict[str, tuple[float, float]] = {}  # Lines left, and as of when.

    def write(self, described: Iterable[LogLines]) -> None:
        by_subject: dict[str, list[LogLines]] = {}
        for each in described:
            by_subject.setdefault(each.about, []).append(each)
        for about, together in by_subject.items():
            level, length = logging.INFO, sum(each.length for each in together)
            if not self._spend(about, length):
                self._log.info("too many to list", about=about, count=length)
                level = logging.DEBUG
            if self._log.is_enabled_for(level):
                for event, facts in (line for each in together for line in each.lines):
                    known = {key: fact for key, fact in facts.items() if fact not in ("", None)}
                    self._log.log(level, event, **known)

    def _spend(self, about: str, lines: int) -> bool:
        now = monotonic()
        left, since = self._allowances.get(about, (LINES_AT_ONCE, now))
        left = min(left + (now - since) * LINES_A_SECOND, LINES_AT_ONCE)
        self._allowances[about] = (left - lines if lines <= left else left, now)
        return lines <= left
