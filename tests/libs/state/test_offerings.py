from copy import deepcopy

from msgspec.structs import replace

from tenon_cloud.ec2.snapshot import bundled_catalog
from tenon_model.node_class import NodeClass
from tenon_state.offerings import Offered, Offerings
from tests.support.views import commit


def test_clusters_share_a_catalog_only_if_theirs_are_equal():
    node_class = NodeClass("default")
    whole = bundled_catalog(node_class)
    two, one = (replace(whole, instance_types=whole.instance_types[:n]) for n in (2, 1))
    clusters = [Offerings() for _ in range(3)]
    for offerings, catalog in zip(clusters, (two, deepcopy(two), one), strict=True):
        commit(offerings, Offered(node_class, catalog))
    first, second, third = (each.catalogs()["default"] for each in clusters)
    assert first is second
    assert (first, third) == (two, one)
