"""The nodes that a catalog lets a pool launch, after NodeOverlays and DaemonSets."""

from __future__ import annotations

import json
from dataclasses import dataclass

from tests.support.checker import kube
from tests.support.checker.admission import Objects
from tests.support.checker.kube import Json, Labels, Resources
from tests.support.checker.shapes import HostPort, Shape

_OFFERING_KEYS = frozenset(
    {kube.INSTANCE_TYPE, kube.REGION, kube.ZONE, kube.ZONE_ID, kube.CAPACITY_TYPE, kube.OS}
    | {kube.RESERVATION_ID, kube.RESERVATION_TYPE, kube.RESERVATION_INTERRUPTIBLE, *kube.ALIASES}
)


@dataclass(eq=False)
class Launch:
    """One node that a pool could launch: an offering of a type, with overlays applied."""

    facts: Labels  # The labels that come from the catalog.
    labels: Labels  # All of them but the hostname.
    prices: list[float]  # More than one only where overlays of equal weight disagree.
    capacity: Resources
    allocatable: Resources
    reserved: int | None
    room: Resources  # Allocatable less the DaemonSets that would run there.
    daemon_ports: list[HostPort]

    def __str__(self) -> str:
        return "/".join(self.facts[k] for k in (kube.INSTANCE_TYPE, kube.ZONE, kube.CAPACITY_TYPE))


class Market:
    """What the catalog offers to claims that share their own labels and their taints."""

    def __init__(
        self, catalog: Catalog, own_labels: Labels, taints: tuple[kube.Taint, ...]
    ) -> None:
        self._catalog, self._own_labels, self._taints = catalog, own_labels, taints
        self._launches: dict[str, list[Launch]] = {}

    def launches(self, type_name: str) -> list[Launch]:
        if type_name not in self._launches:
            spec = self._catalog.types.get(type_name, {})
            self._launches[type_name] = [
                self._launch(spec, offering, system)
                for offering in spec.get("offerings", ())
                for system in spec.get("operatingSystems") or ["linux"]
            ]
        return self._launches[type_name]

    def _launch(self, spec: Json, offering: Json, system: str) -> Launch:
        facts = self._catalog.facts(spec, offering, system)
        labels = kube.with_aliases({**self._own_labels, **facts})
        overlays = self._catalog.overlays_for(labels)
        added = {k: v for each in overlays for k, v in kube.resources(each.get("capacity")).items()}
        allocatable = _overlaid_allocatable(kube.resources(spec["allocatable"]), added)
        daemons = [each for each in self._catalog.daemons if each.suits("", labels, self._taints)]
        room = dict(allocatable)
        for daemon in daemons:
            kube.add_to(room, daemon.requests, times=-1)
        return Launch(
            facts=facts,
            labels=labels,
            prices=_overlaid_prices(offering["price"], overlays),
            capacity=kube.resources(spec["capacity"]) | added,
            allocatable=allocatable,
            reserved=offering.get("count"),
            room=room,
            daemon_ports=[port for daemon in daemons for port in daemon.ports],
        )


class Catalog:
    def __init__(self, catalog: Json, objects: Objects, daemons: list[Shape]) -> None:
        self.types = {each["name"]: each for each in catalog["instanceTypes"]}
        self.keys = _OFFERING_KEYS.union(*(each.get("labels", ()) for each in self.types.values()))
        self.daemons = daemons
        self._region = catalog.get("region")
        self._zone_ids = {zone["name"]: zone.get("id") for zone in catalog.get("zones", ())}
        specs = sorted((each["spec"] for each in objects["NodeOverlay"].values()), key=_weight)
        self._overlays = [(kube.requirements(spec.get("requirements")), spec) for spec in specs]
        self._markets: dict[str, Market] = {}

    def facts(self, spec: Json, offering: Json, system: str) -> Labels:
        facts = spec.get("labels", {}) | {
            kube.INSTANCE_TYPE: spec["name"],
            kube.OS: system,
            kube.REGION: self._region,
            kube.ZONE: offering["zone"],
            kube.ZONE_ID: self._zone_ids.get(offering["zone"]),
            kube.CAPACITY_TYPE: offering["capacityType"],
            kube.RESERVATION_ID: offering.get("reservationId"),
            kube.RESERVATION_TYPE: offering.get("reservationType"),
            kube.RESERVATION_INTERRUPTIBLE: offering.get("reservationId") and "false",
        }
        return {key: value for key, value in facts.items() if value is not None}

    def overlays_for(self, labels: Labels) -> list[Json]:
        """The specs of the overlays that apply, lightest first."""
        return [spec for wanted, spec in self._overlays if kube.selects(wanted, labels)]

    def market(self, claim: Json, pool_labels: Labels) -> Market:
        own = {k: v for k, v in claim["labels"].items() if k not in self.keys} | dict(pool_labels)
        own[kube.HOSTNAME] = ""
        identity = json.dumps([own, claim.get("taints")], sort_keys=True)
        if identity not in self._markets:
            self._markets[identity] = Market(self, own, kube.taints(claim.get("taints")))
        return self._markets[identity]


def _weight(overlay: Json) -> int:
    return overlay.get("weight") or 0


def _overlaid_allocatable(allocatable: Resources, added: Resources) -> Resources:
    """Huge pages are carved out of ordinary memory."""
    carved = sum(amount for name, amount in added.items() if name.startswith("hugepages-"))
    return allocatable | added | {"memory": max(allocatable.get("memory", 0) - carved, 0)}


def _overlaid_prices(price: float, overlays: list[Json]) -> list[float]:
    pricing = [each for each in overlays if "price" in each or "priceAdjustment" in each]
    heaviest = [each for each in pricing if _weight(each) == _weight(pricing[-1])]
    return [max(_overlaid_price(price, each), 0.0) for each in heaviest] or [price]


def _overlaid_price(price: float, overlay: Json) -> float:
    if "price" in overlay:
        return float(overlay["price"])
    change = str(overlay["priceAdjustment"])
    return price * (1 + float(change[:-1]) / 100) if change.endswith("%") else price + float(change)
