"""The rule for which Node belongs to which NodeClaim.

The two belong together if they have the same provider ID. Failing that, a Node belongs to its
named claim: the one that its owner reference names on an API server, or, in files, the one that
has the Node's name or gives it as `status.nodeName`.
"""


class NodePairing:
    """An index of Nodes and NodeClaims that applies the rule. A lookup gives a name, or ""."""

    def __init__(self) -> None:
        self._claim_by_id: dict[str, str] = {}
        self._node_by_id: dict[str, str] = {}
        self._node_by_named_claim: dict[str, str] = {}

    def add_claim(self, name: str, provider_id: str) -> None:
        _add(self._claim_by_id, provider_id, name)

    def remove_claim(self, name: str, provider_id: str) -> None:
        _remove(self._claim_by_id, provider_id, name)

    def add_node(self, name: str, provider_id: str, named_claim: str = "") -> None:
        _add(self._node_by_id, provider_id, name)
        _add(self._node_by_named_claim, named_claim, name)

    def remove_node(self, name: str, provider_id: str, named_claim: str = "") -> None:
        _remove(self._node_by_id, provider_id, name)
        _remove(self._node_by_named_claim, named_claim, name)

    def claim_for(self, provider_id: str, named_claim: str = "") -> str:
        """Returns the claim of a Node that has this provider ID and this named claim."""
        return self._claim_by_id.get(provider_id) or named_claim

    def node_for(self, provider_id: str, claim: str = "") -> str:
        """Returns the Node that has this provider ID, or else the Node that names the claim."""
        return self._node_by_id.get(provider_id) or self._node_by_named_claim.get(claim, "")


def _add(index: dict[str, str], key: str, name: str) -> None:
    if key:
        index[key] = name


def _remove(index: dict[str, str], key: str, name: str) -> None:
    if index.get(key) == name:  # Another object may have taken the key since.
        del index[key]
