"""What a step may expect. Each yields a message for every way in which it does not hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tests.conformance.world import World
from tests.support.checker import admission, kube
from tests.support.checker.admission import Objects
from tests.support.checker.claims import option_values, same_price
from tests.support.checker.kube import Json, dig
from tests.support.checker.market import Catalog
from tests.support.shorthand import (
    Failure,
    carries,
    keys,
    pick,
    text,
)


class Outcome(NamedTuple):
    world: World
    plan: Json
    catalog: Json | None

    def nodes(self, groups: str | list[str]) -> list[Json]:
        """The node of each live, placed pod of the groups."""
        live = filter(admission.is_live, self.world.pods(groups))
        return [node for node in map(self.world.node_of, live) if node]

    def values(self, item: Json) -> list[str | None]:
        return [kube.labels_of(node).get(item["key"]) for node in self.nodes(item["pods"])]

    def entries(self, part: str, group: str) -> list[Json]:
        members = set(self.world.members(group))
        return [each for each in self.plan.get(part) or () if each["pod"] in members]


def mentions(message: str, wanted: str) -> bool:
    return text(wanted).casefold() in message.casefold()


def counted(what: str, count: int, wanted: int | Json) -> Iterator[str]:
    bounds = wanted if isinstance(wanted, dict) else {"min": wanted, "max": wanted}
    keys("a range", bounds, "", "min max")
    if not bounds.get("min", count) <= count <= bounds.get("max", count):
        yield f"{what} is {count}, expected {wanted}"


def expect_placed(outcome: Outcome, wanted: Json) -> Iterator[str]:
    for group, count in wanted.items():
        placed = len(outcome.nodes(group))
        reasons = [f" ({each['message']})" for each in outcome.entries("unschedulable", group)]
        yield from (problem + "".join(reasons[:1]) for problem in counted(group, placed, count))


def expect_nodes(outcome: Outcome, wanted: int | Json) -> Iterator[str]:
    yield from counted("the number launched", outcome.world.launched, wanted)


def expect_spread(outcome: Outcome, wanted: list[Json]) -> Iterator[str]:
    for item in wanted:
        keys("spread", item, "pods key " + ("atMost" if "atMost" in item else "counts"))
        counts = Counter(value for value in outcome.values(item) if value is not None)
        if "counts" in item and sorted(counts.values()) != sorted(item["counts"]):
            yield f"{item['pods']} over {item['key']} is {dict(counts)}, expected {item['counts']}"
        if "atMost" in item and max(counts.values(), default=0) > item["atMost"]:
            yield f"{item['pods']} over {item['key']} is {dict(counts)}, over {item['atMost']}"


def expect_node_metadata(part: str, outcome: Outcome, wanted: Json) -> Iterator[str]:
    for group, pairs in wanted.items():
        nodes = outcome.nodes(group)
        if not nodes:
            yield f"no pod of {group} is placed"
        for held in (dig(node, "metadata", part) or {} for node in nodes):
            if not carries(held, pairs):
                found = {key: held.get(key) for key in pairs}
                yield f"{group} is on a node with {found}, expected {pairs}"


def expect_node_taints(outcome: Outcome, wanted: Json) -> Iterator[str]:
    for group, taints in wanted.items():
        nodes = outcome.nodes(group)
        if not nodes:
            yield f"no pod of {group} is placed"
        for node in nodes:
            yield from taint_problems(f"the taints under {group}", node["spec"], "taints", taints)


def taint_problems(what: str, holder: Json, part: str, wanted: list[Json]) -> Iterator[str]:
    for taint in wanted:
        keys("a taint", taint, "key effect", "value")
    held = kube.taints(holder.get(part))
    if set(held) != set(kube.taints(wanted)):
        yield f"{what} are {list(map(str, held))}, expected {wanted}"


def expect_same(outcome: Outcome, wanted: list[Json]) -> Iterator[str]:
    for item in wanted:
        keys("same", item, "pods key")
        values = set(outcome.values(item))
        if len(values) != 1 or None in values or not all(map(outcome.nodes, item["pods"])):
            yield f"{item['pods']} are not all on one {item['key']}: {sorted(map(str, values))}"


def expect_apart(outcome: Outcome, wanted: list[Json]) -> Iterator[str]:
    for item in wanted:
        keys("apart", item, "pods key")
        counts = Counter(outcome.values(item))
        if not counts:
            yield f"no pod of {item['pods']} is placed"
        if shared := [value for value, count in counts.items() if value and count > 1]:
            yield f"{item['pods']} share {item['key']}={shared[0]}"


def expect_claims(outcome: Outcome, wanted: list[Json]) -> Iterator[str]:
    for item in wanted:
        keys("claims", item, "", "match count requirement optionsAtLeast distinct startupTaints")
        match = item.get("match") or {}
        claims = [each for each in outcome.plan["nodeClaims"] if carries(each["labels"], match)]
        yield from counted(
            f"the number matching {match}", len(claims), item.get("count", {"min": 1})
        )
        for claim in claims:
            yield from (f"{claim['name']}: {p}" for p in claim_problems(outcome, claim, item))


def claim_problems(outcome: Outcome, claim: Json, item: Json) -> Iterator[str]:
    options = claim["instanceTypeOptions"]
    yield from counted("the option count", len(options), {"min": item.get("optionsAtLeast", 0)})
    if "requirement" in item:
        wanted = item["requirement"]
        keys("requirement", wanted, "key", "operator values minValues")
        held = [each for each in claim["requirements"] if each["key"] == wanted["key"]]
        if not any(is_requirement(each, wanted) for each in held):
            yield f"requires {held}, expected {wanted}"
    if "startupTaints" in item:
        yield from taint_problems("startup taints", claim, "startupTaints", item["startupTaints"])
    for key, count in (item.get("distinct") or {}).items():
        bounds = count if isinstance(count, dict) else {"min": count}
        yield from counted(f"the span of {key}", len(span(outcome, claim, key)), bounds)


def is_requirement(held: Json, wanted: Json) -> bool:
    if "values" in wanted:
        wanted = {"operator": "In"} | wanted
        if set(held.get("values") or ()) != set(map(text, wanted["values"])):
            return False
    return all(held.get(key) == wanted[key] for key in ("operator", "minValues") if key in wanted)


def span(outcome: Outcome, claim: Json, key: str) -> set[str]:
    """The values of a label across a claim's options."""
    catalog = outcome.catalog and Catalog(outcome.catalog, Objects([]), [])
    values = option_values(claim, key, catalog.market(claim, {}) if catalog else None)
    if values is None and key == "karpenter.k8s.aws/instance-family":
        return {name.partition(".")[0] for name in claim["instanceTypeOptions"]}
    if values is None:
        raise Failure(f"distinct: {key} needs a case with a catalog")
    return values


def expect_rejected(outcome: Outcome, wanted: Json) -> Iterator[str]:
    entries = outcome.plan["rejected"]
    unclaimed = {(each["kind"], each["name"]): each["message"] for each in entries}
    for name, words in wanted.items():
        members = outcome.world.groups.get(name, set())
        found = [
            each
            for each in entries
            if name in (each["name"], each["name"].partition("/")[2])
            or (each["kind"] == "Pod" and each["name"] in members)
        ]
        if not found or not members <= {each["name"] for each in found}:
            yield f"{name} is not rejected"
        for each in found:
            unclaimed.pop((each["kind"], each["name"]), None)
            if not mentions(each["message"], words):
                yield f"{each['name']} is rejected with {each['message']!r}, expected {words!r}"
    yield from (f"{kind} {name} is unexpected: {why}" for (kind, name), why in unclaimed.items())


def expect_why(outcome: Outcome, wanted: Json) -> Iterator[str]:
    for group, words in wanted.items():
        entries = outcome.entries("unschedulable", group)
        if not entries:
            yield f"no pod of {group} is unschedulable"
        for said in (f"{each['reason']}: {each['message']}" for each in entries):
            if not mentions(said, words):
                yield f"{group} is unschedulable with {said!r}, expected {words!r}"


def expect_events(outcome: Outcome, wanted: list[Json]) -> Iterator[str]:
    events = outcome.plan["events"]
    for item in wanted:
        keys("events", item, "", "kind name reason message")
        about = [each for each in events if carries(each, pick(item, "kind name reason"))]
        if not any(mentions(each["message"], item.get("message", "")) for each in about):
            yield f"none is like {item} among {events}"


def shown_pods(outcome: Outcome, group: str) -> list[Json]:
    if entries := outcome.entries("pods", group):
        return entries
    raise Failure(f"--show-pods shows no pod of {group}")


def amount_problems(what: str, held: Json | None, wanted: Json | None) -> Iterator[str]:
    if kube.resources(held) != kube.resources(wanted):
        yield f"{what} are {held or {}}, expected {wanted}"


def expect_resources(outcome: Outcome, wanted: Json) -> Iterator[str]:
    for group, parts in wanted.items():
        keys("resources", parts, "", "requests limits")
        for pod in shown_pods(outcome, group):
            for part, amounts in parts.items():
                held = dig(pod["containers"][0], "resources", part)
                yield from amount_problems(f"the {part} of {group}", held, amounts)


def expect_pod_requests(outcome: Outcome, wanted: Json) -> Iterator[str]:
    for group, amounts in wanted.items():
        for pod in shown_pods(outcome, group):
            held = {k: v for k, v in pod["requests"].items() if k in amounts or k != "pods"}
            yield from amount_problems(f"the requests of {group}", held, amounts)


def expect_price(outcome: Outcome, most: float) -> Iterator[str]:
    price = sum(claim["pricePerHour"] for claim in outcome.plan["nodeClaims"])
    if price > most and not same_price(price, most):
        yield f"the new nodes cost {price:.6g} an hour, over {most}"


EXPECTATIONS: dict[str, Callable[[Outcome, Any], Iterator[str]]] = {
    "rejected": expect_rejected,
    "placed": expect_placed,
    "nodes": expect_nodes,
    "spread": expect_spread,
    "nodeLabels": partial(expect_node_metadata, "labels"),
    "nodeAnnotations": partial(expect_node_metadata, "annotations"),
    "nodeTaints": expect_node_taints,
    "same": expect_same,
    "apart": expect_apart,
    "claims": expect_claims,
    "why": expect_why,
    "events": expect_events,
    "resources": expect_resources,
    "podRequests": expect_pod_requests,
    "priceAtMost": expect_price,
}


def unmet(outcome: Outcome, expect: Json) -> list[str]:
    expect = {"rejected": {}} | expect
    return [
        f"{name}: {problem}"
        for name, judge in EXPECTATIONS.items()
        if name in expect
        for problem in dict.fromkeys(judge(outcome, expect[name]))
    ]
