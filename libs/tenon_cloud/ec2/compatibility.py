"""Decides whether an instance type has the hardware that a node class's settings need."""

from tenon_cloud.ec2.specs import InstanceSpec
from tenon_model.node_class import FurtherSettings, NetworkInterface, cpu_ranges


def has_hardware_for(spec: InstanceSpec, settings: FurtherSettings) -> bool:
    reserved_cpus = cpu_ranges(settings.kubelet.get("reservedSystemCPUs", ""))
    return (
        all(each.stop <= spec.vcpus for each in reserved_cpus)
        and (not settings.interfaces or _takes_interfaces(spec, settings.interfaces))
        and (not settings.connection_tracking or spec.hypervisor == "nitro")
        and (settings.nested_virtualization != "enabled" or spec.nested_virtualization)
        and (not settings.enclaves or spec.enclaves)
    )


def _takes_interfaces(spec: InstanceSpec, interfaces: tuple[NetworkInterface, ...]) -> bool:
    room = dict(enumerate((spec.interfaces, *spec.other_cards)))
    fits = all(each.device < room.get(each.card, 0) for each in interfaces)
    return spec.ena and fits and sum(each.type == "efa-only" for each in interfaces) <= spec.efas
