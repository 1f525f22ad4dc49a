"""Whether a NATS server can be trusted with several copies of a stream."""

import re
from collections.abc import Mapping
from typing import Any

# Before it, a conditional write can have several winners (to 2.9.20), and a kill can lose a whole
# stream (2.10.20 to 2.10.22).
OLDEST_SAFE = (2, 10, 23)


def objection(replicas: int, server: Mapping[str, Any]) -> str | None:
    """Says why the server, by its INFO message, must not keep that many replicas, or None."""
    if replicas == 1:
        return None
    version = str(server.get("version", ""))
    problems = []
    if not server.get("cluster"):
        problems.append("is not part of a cluster")
    if tuple(map(int, re.findall(r"[0-9]+", version)[:3])) < OLDEST_SAFE:
        problems.append(f"is version {version}, which can lose replicated data")
    if not problems:
        return None
    wanted = f"a cluster of NATS {'.'.join(map(str, OLDEST_SAFE))} or later"
    return f"--nats-replicas {replicas} needs {wanted}; this server {' and '.join(problems)}"
