"""Logs which catalog each pool uses, so that a search of the logs for a pool finds this service."""

from tenon_runtime.commit_logging import RateLimitedLog
from tenon_runtime.term import Term
from tenon_state.log_lines import LogLines
from tenon_state.objects import Stored
from tenon_state.offerings import Offered, OfferingRecord
from tenon_state.slice import Record


def log_pool_catalogs(term: Term[OfferingRecord]) -> None:
    """Logs a line for each pool at once, and another whenever a pool's catalog changes."""
    view, log = term.view, RateLimitedLog(term.cluster)
    current: dict[str, Offered] = {}

    def write() -> None:
        nonlocal current
        offered, before, pools = view.offerings.offered, current, view.objects.pools()
        current = {e.name: offered[e.node_class] for e in pools if e.node_class in offered}
        log.write(_line(pool, e) for pool, e in current.items() if before.get(pool) is not e)

    def notice(records: list[Record]) -> None:
        if any(isinstance(e, Offered) or (isinstance(e, Stored) and e.pool) for e in records):
            write()

    term.listen(view.objects, notice)
    term.listen(view.offerings, notice)
    write()


def _line(pool: str, offered: Offered) -> LogLines:
    facts: dict[str, object] = {
        "pool": pool,
        "node_class": offered.node_class.name,
        "instance_types": len(offered.catalog.instance_types),
    }
    return LogLines("pools", 1, [("pool offered", facts)])
