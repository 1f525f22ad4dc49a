"""Writes what the cloud resolved for a node class as the `status` of an EC2NodeClass."""

from typing import Any

from tenon_model import labels
from tenon_model.class_status import ClassStatus, Condition, Image
from tenon_model.messages import timestamp
from tenon_model.node_class import Reservation

Json = dict[str, Any]


def resolved_fields(status: ClassStatus) -> Json:
    """Returns every field of the status except its conditions."""
    return {
        "subnets": [
            {"id": each.id, "zone": each.zone} | ({"zoneID": each.zone_id} if each.zone_id else {})
            for each in status.subnets
        ],
        "securityGroups": status.security_groups,
        "amis": [listed for each in status.images for listed in _images(each)],
        "capacityReservations": [_reservation(each) for each in status.reservations],
        "instanceProfile": status.instance_profile,
    }


def whole_status(status: ClassStatus) -> Json:
    ready = Condition("Ready")
    if not status.ready:
        ready = Condition("Ready", False, "UnhealthyDependents", status.why_not_ready)
    conditions = [
        {"type": each.type, "status": str(each.holds)}
        | ({} if each.holds else {"reason": each.reason, "message": each.message})
        for each in (*status.conditions, ready)
    ]
    warnings = (*status.warnings, *status.ignored)
    return resolved_fields(status) | {"conditions": conditions, "warnings": warnings}


def _reservation(each: Reservation) -> Json:
    return {
        "id": each.id,
        "instanceType": each.instance_type,
        "availabilityZone": each.zone,
        "ownerID": each.owner,
        "instanceMatchCriteria": each.match_criteria,
        "reservationType": each.type,
        "state": each.state,
    } | ({"endTime": timestamp(each.ends_at)} if each.ends_at else {})


def _images(image: Image) -> list[Json]:
    """Lists an AMI once for each kind of hardware, since an entry's requirements are ANDed."""
    needs = {
        "plain": {labels.GPU_COUNT: "DoesNotExist", labels.ACCELERATOR_COUNT: "DoesNotExist"},
        "gpu": {labels.GPU_COUNT: "Exists"},
        "accelerator": {labels.ACCELERATOR_COUNT: "Exists"},
    }
    arch = {"key": labels.ARCH, "operator": "In", "values": [image.arch]}
    named = {"id": image.id, "name": image.name, "deprecated": image.deprecated}
    return [
        {name: value for name, value in named.items() if value}
        | {"requirements": [arch, *({"key": k, "operator": v} for k, v in each.items())]}
        for each in [needs[kind] for kind in image.hardware] or [{}]
    ]
