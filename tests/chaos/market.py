"""What the simulated cloud sells in a chaos run, and the limits that the load presses against."""

import json
from typing import NamedTuple

from tests.support import objects

PRICE_CAP = 6.0
CPU_LIMIT = 48  # Of the pool `limited`.
RESERVED_TYPE, RESERVED_COUNT = "medium", 3
ZONES = ("zone-a", "zone-b")


class Machine(NamedTuple):
    cpus: int
    price: float

    @property
    def millicores(self):
        """What is left for pods."""
        return 1000 * self.cpus - 100

    @property
    def pods(self):
        return 15 * self.cpus


MACHINES = {
    "small": Machine(2, 0.10),
    "medium": Machine(4, 0.19),
    "large": Machine(8, 0.36),
    "huge": Machine(16, 0.70),
}


def catalog_file(folder):
    catalog = {
        "region": "region",
        "zones": [{"name": zone, "id": f"id-{zone}"} for zone in ZONES],
        "instanceTypes": [_instance_type(*each) for each in MACHINES.items()],
    }
    (path := folder / "catalog.json").write_text(json.dumps(catalog))
    return str(path)


def _instance_type(name, machine):
    size = {"cpu": machine.cpus, "memory": f"{4 * machine.cpus}Gi", "pods": machine.pods}
    offerings = [{"zone": z, "capacityType": "on-demand", "price": machine.price} for z in ZONES]
    if name == RESERVED_TYPE:
        reservation = {"reservationId": "cr-1", "reservationType": "default"}
        free = {"capacityType": "reserved", "price": 0.0, "count": RESERVED_COUNT}
        offerings.append(offerings[0] | reservation | free)
    return {
        "name": name,
        "labels": {"kubernetes.io/arch": "amd64"},
        "capacity": size,
        "allocatable": size | {"cpu": f"{machine.millicores}m"},
        "offerings": offerings,
    }


def pools():
    """`limited` and `open` share the reservation, and all three share the price cap."""
    limited = objects.pool("limited", after="0s", budget="50%", limits={"cpu": CPU_LIMIT})
    open_ = objects.pool("open", after="0s", budget="50%")
    for each in (limited, open_):
        each["spec"]["template"]["spec"]["requirements"][0]["values"].append("reserved")
    return [limited, open_, objects.pool("jobs", after="1s")]


def within(pool):
    """The part of a pod's spec that keeps it to the pool."""
    return {"nodeSelector": {"karpenter.sh/nodepool": pool}}
