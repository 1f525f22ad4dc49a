"""PersistentVolume, PersistentVolumeClaim, StorageClass and CSINode."""

from tenon_manifests.objects.base import (
    ANYTHING,
    Int32,
    Metadata,
    NodeSelector,
    Object,
    Part,
    Resources,
)


class ClaimSpec(Part, frozen=True):
    unread = "dataSource dataSourceRef selector volumeAttributesClassName volumeMode"

    storage_class_name: str | None = None  # None takes the default class; empty takes none.
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()
    resources: Resources = Resources()


class ClaimTemplate(Part, frozen=True):
    unread = "apiVersion kind status"

    metadata: Metadata = Metadata()
    spec: ClaimSpec = ClaimSpec()


class PersistentVolumeClaim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class CsiSource(Part, frozen=True):
    unread = ANYTHING

    driver: str = ""


class EbsSource(Part, frozen=True):
    unread = ANYTHING


class VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(Part, frozen=True):
    unread = ANYTHING

    csi: CsiSource | None = None
    aws_elastic_block_store: EbsSource | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()


class PersistentVolume(Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()


class TopologyLabel(Part, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class Topology(Part, frozen=True):
    match_label_expressions: tuple[TopologyLabel, ...] = ()


class StorageClass(Object, frozen=True):
    unread = "allowVolumeExpansion mountOptions parameters reclaimPolicy"

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[Topology, ...] = ()


class DriverAllowance(Part, frozen=True):
    count: Int32 | None = None


class Driver(Part, frozen=True):
    unread = ANYTHING

    name: str = ""
    allocatable: DriverAllowance = DriverAllowance()


class CSINodeSpec(Part, frozen=True):
    drivers: tuple[Driver, ...] = ()


class CSINode(Object, frozen=True):
    spec: CSINodeSpec = CSINodeSpec()
