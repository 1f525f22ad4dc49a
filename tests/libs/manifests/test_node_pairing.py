from tenon_manifests.node_pairing import NodePairing


def test_a_provider_id_counts_before_the_claim_that_a_node_names():
    pairing = NodePairing()
    pairing.add_claim("by-id", "aws:///a/i-1")
    assert pairing.claim_for("aws:///a/i-1", "named") == "by-id"
    assert pairing.claim_for("aws:///a/i-2", "named") == "named"


def test_objects_without_a_provider_id_do_not_belong_together():
    pairing = NodePairing()
    pairing.add_claim("claim", "")
    pairing.add_node("node", "")
    assert (pairing.claim_for(""), pairing.node_for("", "claim")) == ("", "")


def test_a_node_is_found_by_the_claim_that_it_names_until_it_is_removed():
    pairing = NodePairing()
    pairing.add_node("node", "aws:///a/i-1", "deleted-claim")
    assert pairing.node_for("", "deleted-claim") == "node"
    pairing.remove_node("node", "aws:///a/i-1", "deleted-claim")
    assert pairing.node_for("aws:///a/i-1", "deleted-claim") == ""


def test_removing_a_node_keeps_a_later_node_with_the_same_provider_id():
    pairing = NodePairing()
    pairing.add_node("old", "aws:///a/i-1")
    pairing.add_node("new", "aws:///a/i-1")
    pairing.remove_node("old", "aws:///a/i-1")
    assert pairing.node_for("aws:///a/i-1") == "new"
