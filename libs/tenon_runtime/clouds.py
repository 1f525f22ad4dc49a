"""Builds the cloud provider that the settings ask for. A new provider is chosen here."""

from collections.abc import Callable
from functools import partial

from tenon_bus.connection import Bus
from tenon_cloud.ec2.snapshot import DEFAULT_REGION, UnknownRegion, bundled_catalog
from tenon_cloud.protocol import Cloud
from tenon_cloud.sim.cloud import SimulatedCloud
from tenon_manifests.catalog_file import read_catalog_file
from tenon_manifests.errors import InputError
from tenon_manifests.price_file import read_price_file
from tenon_model.catalog import DEFAULT_OPTIONS, Catalog, CatalogOptions
from tenon_model.node_class import NodeClass
from tenon_runtime.settings import Settings, StartRefused


def open_cloud(settings: Settings, bus: Bus) -> Cloud:
    if settings.cloud == "aws":
        return open_aws(settings)
    return SimulatedCloud(bus, catalog_source(settings), settings.sim_boot_time)


def open_aws(settings: Settings) -> Cloud:
    from tenon_cloud.aws.cloud import AwsCloud  # The SDK is slow to import.
    from tenon_cloud.aws.control_plane import GivenCluster

    given = GivenCluster(settings.cluster_endpoint, settings.cluster_ca_bundle)
    name, queue = settings.cluster_name or "", settings.interruption_queue
    return AwsCloud(
        region_of(settings),
        name,
        queue,
        read_only=settings.is_shadow,
        given=given,
        options=catalog_options(settings),
    )


def check_cloud(settings: Settings) -> None:
    """Raises `StartRefused` if `open_cloud` would, without opening anything."""
    if settings.cloud == "aws":
        region_of(settings)
        catalog_options(settings)
    else:
        catalog_source(settings)


def region_of(settings: Settings) -> str:
    if settings.cloud != "aws":
        return settings.region or DEFAULT_REGION
    from tenon_cloud.aws.api import NoRegion, find_region

    try:
        return find_region(settings.region)
    except NoRegion as error:
        raise StartRefused(str(error)) from error


def catalog_options(settings: Settings) -> CatalogOptions:
    """Raises `StartRefused` for a bad price file."""
    try:
        return CatalogOptions(
            prices=read_price_file(settings.price_file) if settings.price_file else {},
            reserved_enis=settings.reserved_enis,
            vm_memory_overhead=settings.vm_memory_overhead,
            isolated_vpc=settings.isolated_vpc,
        )
    except InputError as error:
        raise StartRefused(str(error)) from error


def catalog_source(settings: Settings) -> Callable[[NodeClass], Catalog]:
    """Returns the source of the simulated cloud's catalogs: a file, or the bundled snapshot.

    Raises `StartRefused` for a bad file or region.
    """
    options = catalog_options(settings)
    if settings.catalog and options != DEFAULT_OPTIONS:
        raise StartRefused(
            "a --catalog file is used as it is, so it takes none of "
            "--price-file, --reserved-enis, --vm-memory-overhead"
        )
    try:
        if settings.catalog is None:
            region = region_of(settings)
            bundled_catalog(NodeClass("default"), region, options)
            return partial(bundled_catalog, region=region, options=options)
        catalog = read_catalog_file(settings.catalog)
    except (UnknownRegion, InputError, OSError) as error:
        raise StartRefused(str(error)) from error
    return lambda _: catalog
