"""`tenon catalog refresh`: a catalog file from AWS's live data."""

from tenon_cli.terminal import Failure, Unusable
from tenon_model.catalog import Catalog, CatalogOptions
from tenon_model.node_class import NodeClass


def live_catalog(region: str | None, node_class: NodeClass, options: CatalogOptions) -> Catalog:
    # The SDK takes half a second to import, which no other command should pay.
    import asyncio

    from tenon_cloud.aws.api import AwsError, NoRegion, find_region
    from tenon_cloud.aws.export import export_catalog
    from tenon_cloud.aws.live_offerings import NoOfferings

    try:
        return asyncio.run(export_catalog(find_region(region), node_class, options))
    except NoRegion as error:
        raise Unusable(str(error)) from error
    except (NoOfferings, AwsError) as error:
        raise Failure(str(error)) from error
