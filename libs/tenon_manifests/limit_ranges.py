"""Applies LimitRanges to a new pod: fills in default requests and limits, and checks the bounds."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tenon_manifests.cancellation import checkpoint
from tenon_manifests.objects import base
from tenon_manifests.objects.cluster import LimitRange, LimitRangeItem, LimitRangeSpec
from tenon_manifests.objects.pods import PodSpec
from tenon_manifests.objects.storage import ClaimSpec
from tenon_manifests.requests import pod_total, with_container_defaults
from tenon_model.quantity import ONE, Resources, format_quantity, parse_quantity, parse_resources


def with_range_defaults(limit_range: LimitRange) -> LimitRange:
    """The LimitRange as it is stored, with the defaults that its own bounds imply."""
    items = tuple(
        replace(
            item,
            default=item.max | item.default,
            default_request=item.min | item.max | item.default | item.default_request,
        )
        if item.type == "Container"
        else item
        for item in limit_range.spec.limits
    )
    return replace(limit_range, spec=LimitRangeSpec(items))


def with_defaults_from(ranges: Iterable[LimitRange], spec: PodSpec) -> PodSpec:
    """Fills in default requests and limits. If two ranges cover a resource, the first wins."""
    for limit_range in ranges:
        for item in limit_range.spec.limits:
            if item.type == "Container":
                spec = with_container_defaults(
                    spec, base.Resources(item.default_request, item.default)
                )
    return spec


def pod_violations(ranges: Iterable[LimitRange], spec: PodSpec) -> Iterator[str]:
    for limit_range in ranges:
        at = f"LimitRange {limit_range.metadata.name}"
        for item in limit_range.spec.limits:
            if item.type == "Pod":
                totals = pod_total(spec, "requests"), pod_total(spec, "limits")
                yield from (f"{at}: {each}" for each in _violations(item, *totals))
            elif item.type == "Container":
                for container in spec.containers + spec.init_containers:
                    requests = parse_resources(container.resources.requests)
                    limits = parse_resources(container.resources.limits)
                    for each in _violations(item, requests, limits):
                        yield f"{at}, container {container.name}: {each}"


def claim_violations(ranges: Iterable[LimitRange], claim: ClaimSpec) -> Iterator[str]:
    """Checks a volume claim's size, which is its request, against both bounds."""
    requests = parse_resources(claim.resources.requests)
    for limit_range in ranges:
        for item in limit_range.spec.limits:
            if item.type == "PersistentVolumeClaim":
                bounds = replace(item, max_limit_request_ratio={})
                for each in _violations(bounds, requests, None):
                    yield f"LimitRange {limit_range.metadata.name}: {each}"


def _violations(
    item: LimitRangeItem, requests: Resources, limits: Resources | None
) -> Iterator[str]:
    """Checks amounts against one item, in the API server's words, which people search for."""
    checkpoint()
    sides = [("request", requests)]
    if limits is not None:
        sides.append(("limit", limits))
    for name, text in item.min.items():
        if breach := _breach(name, sides, -1, parse_quantity(text)):
            yield f"minimum {name} usage per {item.type} is {text}{breach}"
    for name, text in item.max.items():
        if breach := _breach(name, sides[::-1], 1, parse_quantity(text)):
            yield f"maximum {name} usage per {item.type} is {text}{breach}"
    for name, text in item.max_limit_request_ratio.items():
        request, limit = requests.get(name), (limits or {}).get(name)
        rule = f"{name} max limit to request ratio per {item.type} is {text}"
        if not request or not limit:
            missing = "limit" if request else "request"
            yield f"{rule}, but no {missing} is specified or {missing} is 0"
        elif limit * ONE > parse_quantity(text) * request:
            yield f"{rule}, but provided ratio is {limit / request:f}"


def _breach(name: str, sides: list[tuple[str, Resources]], direction: int, bound: int) -> str:
    """Says which request or limit is below (-1) or above (1) the bound, if any is.

    The first of `sides` must be set.
    """
    required, amounts = sides[0]
    if name not in amounts:
        return f".  No {required} is specified"
    for side, amounts in sides:
        if (amounts.get(name, bound) - bound) * direction > 0:
            return f", but {side} is {format_quantity(amounts[name], name)}"
    return ""
