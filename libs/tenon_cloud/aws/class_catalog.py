"""Builds a node class's catalog from its region's offerings and its resolved status."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from tenon_cloud.ec2.capacity import allocatable_of
from tenon_cloud.ec2.region_offerings import RegionOfferings, catalog_for
from tenon_model import labels
from tenon_model.catalog import Catalog, CatalogOptions, Zone
from tenon_model.class_status import ClassStatus
from tenon_model.node import Node
from tenon_model.node_class import NodeClass, Term
from tenon_model.quantity import MEBIBYTE, MEMORY


def resolved_catalog(
    region: RegionOfferings,
    node_class: NodeClass,
    status: ClassStatus,
    in_use: Mapping[str, int],
    options: CatalogOptions,
) -> Catalog:
    """Returns the instance types that have an image, in the zones that have a subnet.

    A reservation's count includes the instances `in_use` by this cluster as well as the free ones,
    because the scheduler subtracts the cluster's own nodes from it.
    """
    group = status.placement_group
    zones = {each.zone: Zone(each.zone, each.zone_id) for each in status.subnets}
    if group and group.zone:
        zones = {group.zone: zones[group.zone]}
    resolved = replace(
        node_class,
        zones=tuple(zones.values()),
        reservations=tuple(
            replace(each, count=each.count + in_use.get(each.id, 0)) for each in status.reservations
        ),
        ready=status.ready,
        selectors=replace(node_class.selectors, placement_group=Term(group.id) if group else None),
    )
    catalog = catalog_for(region, resolved, options)
    specs = {each.name: each for each in region.specs}
    types = []
    for kind in catalog.instance_types:
        if memory := status.memory.get(kind.name):
            capacity = kind.capacity | {MEMORY: memory}
            allocatable = allocatable_of(specs[kind.name], node_class, capacity)
            kind = replace(kind, capacity=capacity, allocatable=allocatable)
        can_join_group = not group or group.strategy in specs[kind.name].placement_strategies
        if can_join_group and status.image_for(kind.labels):
            types.append(kind)
    estimated = tuple(each.name for each in types if each.name in region.on_demand_estimated)
    return replace(catalog, instance_types=tuple(types), on_demand_estimated=estimated)


def learn_memory(
    region: RegionOfferings, node_class: NodeClass, nodes: Iterable[Node], known: Mapping[str, int]
) -> dict[str, int]:
    """Returns, by instance type, the least memory that a node of the class has reported."""
    nominal = {each.name: each.memory_mib * MEBIBYTE for each in region.specs}
    learned = dict(known)
    for node in nodes:
        name, seen = node.labels.get(labels.INSTANCE_TYPE, ""), node.capacity.get(MEMORY, 0)
        is_credible = name in nominal and nominal[name] // 2 < seen <= nominal[name]
        if is_credible and node.labels.get(labels.NODE_CLASS) == node_class.name:
            learned[name] = min(seen, learned.get(name, seen))
    return learned
