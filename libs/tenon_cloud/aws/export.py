"""Reads a region's current catalog from AWS, to be saved for planning offline."""

from datetime import UTC, datetime

from msgspec.structs import replace

from tenon_cloud.aws.api import Api
from tenon_cloud.aws.live_offerings import LiveOfferings, NoOfferings
from tenon_cloud.aws.selectors import select_subnets
from tenon_cloud.ec2.region_offerings import catalog_for
from tenon_model.catalog import Catalog, CatalogOptions, Zone
from tenon_model.node_class import NodeClass, Term


async def export_catalog(region: str, node_class: NodeClass, options: CatalogOptions) -> Catalog:
    """Returns the catalog in the zones of the class's subnets, or in all zones if it has no terms.

    Raises `NoOfferings` unless all that AWS serves in the region could be read.
    """
    api = Api(region, read_only=True)
    try:
        live = LiveOfferings(api, options)
        if problems := await live.refresh():
            raise NoOfferings("; ".join(problems))
        terms = node_class.selectors.subnets
        subnets = await select_subnets(api, terms or [Term()])
    finally:
        await api.close()
    if terms and not subnets:
        raise NoOfferings(
            f"the subnetSelectorTerms of {node_class.name} select nothing in {region}"
        )
    zones = tuple(Zone(each.zone, each.zone_id) for each in subnets)
    today = datetime.now(UTC).date().isoformat()
    offerings = live.current()[0]
    offerings = replace(offerings, zones=zones, prices_dated=offerings.prices_dated or today)
    resolved = replace(node_class, zones=zones if terms else (), ready=True)
    return catalog_for(offerings, resolved, options)
