"""Handles Nodes and NodeClaims that users send.

Tenon places pods on these nodes, but never launches or terminates them.
"""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from tenon_intake.admission.staging import StagedObjects, manifest_of
from tenon_manifests.nodes import join_nodes

KINDS = ("Node", "NodeClaim", "CSINode")


def rejoin(staged: StagedObjects, changed: Collection[str]) -> None:
    """Recomputes the model's node for the changed objects. A Node and its claim make one node."""
    objects = staged.objects
    if objects.stored.get("NodeClaim"):  # A claim may belong to a Node of any name.
        changed = {*objects.stored.get("Node", ()), *objects.stored["NodeClaim"]}
    given: dict[str, dict[str, Any]] = {
        kind: {name: manifest_of(each) for name in changed if (each := objects.get(kind, name))}
        for kind in KINDS
    }
    pools = {pool.name: pool for pool in objects.pools()}
    joined = join_nodes(
        given["Node"].values(), given["NodeClaim"].values(), pools, given["CSINode"]
    )
    by_name = {each.name: each for each in joined}
    for kind in ("Node", "NodeClaim"):
        for name in given[kind]:
            staged.amend(replace(objects.stored[kind][name], node=by_name.pop(name, None)))
