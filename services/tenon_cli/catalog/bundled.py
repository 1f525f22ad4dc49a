"""The bundled snapshot for a command, which notes any input that the region cannot use."""

from tenon_cli.terminal import note
from tenon_cloud.ec2.snapshot import UnknownRegion, bundled_catalog, bundled_region
from tenon_manifests.errors import InputError
from tenon_model.catalog import Catalog, CatalogOptions
from tenon_model.node_class import NodeClass
from tenon_model.text import counted


class BundledCatalogs:
    """The catalogs of one bundled region. An unknown region raises `InputError`."""

    def __init__(self, region: str, options: CatalogOptions) -> None:
        try:
            listings = bundled_region(region).listings
        except UnknownRegion as error:
            raise InputError(str(error)) from error
        self._region = region
        self._options = options
        self._misplaced: set[str] = set()
        if unused := sorted(options.prices.keys() - {each.name for each in listings}):
            note(
                f"note: the snapshot of {region} lacks {counted(len(unused), 'type')} "
                f"of the price file, such as {unused[0]}"
            )

    def catalog_for(self, node_class: NodeClass) -> Catalog:
        zones = [zone.name for zone in node_class.zones]
        is_elsewhere = zones and not any(zone.startswith(self._region) for zone in zones)
        if is_elsewhere and node_class.name not in self._misplaced:
            self._misplaced.add(node_class.name)
            note(
                f"note: EC2NodeClass {node_class.name} offers nothing in {self._region}, because "
                f"its subnets are in zones such as {zones[0]}; give their region with --region"
            )
        return bundled_catalog(node_class, self._region, self._options)
