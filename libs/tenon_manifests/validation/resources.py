"""The API server's rules for requests and limits."""

from collections.abc import Mapping
from functools import lru_cache

from tenon_manifests.errors import excerpt, quoted, suggestion
from tenon_manifests.objects.base import Resources
from tenon_manifests.objects.pods import PodSpec
from tenon_manifests.requests import container_total
from tenon_manifests.validation.names import Problems, is_label_key
from tenon_model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    HUGEPAGES_PREFIX,
    MEMORY,
    ONE,
    QuantityError,
    format_quantity,
    parse_quantity,
)

_ORDINARY = (CPU, MEMORY, EPHEMERAL_STORAGE)


def is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def may_overcommit(name: str) -> bool:
    return not is_extended(name) and not name.startswith(HUGEPAGES_PREFIX)


def is_plain_request(resources: Resources) -> bool:
    """Whether it has no limits and asks only for ordinary things, so that no rule can apply."""
    for name, text in resources.requests.items():
        if name not in _ORDINARY or text[0] == "-":
            return False
    return not resources.limits


def amount_problems(at: str, amounts: Mapping[str, str]) -> Problems:
    """Checks the names and amounts in a list of resources that a container could request."""
    for name, text in amounts.items():
        if name in _ORDINARY and text[0] != "-":
            continue
        amount = parse_quantity(text)
        if problem := _name_problem(name):
            yield f"{at}: {problem}"
        elif amount < 0:
            yield f"{at}.{name}: {text} must be greater than or equal to 0"
        elif is_extended(name) and amount % ONE:
            yield f"{at}.{name}: {text} must be an integer"
        elif name.startswith(HUGEPAGES_PREFIX) and not _is_whole_pages(name, amount):
            yield f"{at}.{name}: {text} is not a whole number of pages"


def negative_problems(at: str, amounts: Mapping[str, str]) -> Problems:
    for name, text in amounts.items():
        if text[0] == "-" and parse_quantity(text):
            yield f"{at}.{excerpt(name)}: {text} must be greater than or equal to 0"


def resource_problems(at: str, resources: Resources) -> Problems:
    requests, limits = resources.requests, resources.limits
    yield from amount_problems(f"{at}.requests", requests)
    if limits:
        yield from amount_problems(f"{at}.limits", limits)
    for name, request in requests.items():
        limit = limits.get(name)
        if name in _ORDINARY or may_overcommit(name):
            if limit is not None and parse_quantity(request) > parse_quantity(limit):
                rule = f"must be less than or equal to {excerpt(name)} limit of {limit}"
                yield f"{at}.requests: {request} {rule}"
        elif limit is None:
            yield f"{at}.limits: a limit must be set for {excerpt(name)}, equal to its request"
        elif parse_quantity(request) != parse_quantity(limit):
            yield f"{at}.requests: {request} must be equal to {excerpt(name)} limit of {limit}"
    if limits and any(name.startswith(HUGEPAGES_PREFIX) for name in limits):
        named = requests.keys() | limits.keys()
        if CPU not in named and MEMORY not in named:
            yield f"{at}: hugepages require cpu or memory"


def pod_level_problems(at: str, spec: PodSpec) -> Problems:
    """Checks a pod's own `spec.resources`, which its containers must fit within."""
    if spec.resources is None:
        return
    requests, limits = spec.resources.requests, spec.resources.limits
    yield from resource_problems(f"{at}.resources", spec.resources)
    for name in requests | limits:
        if name not in (CPU, MEMORY) and not name.startswith(HUGEPAGES_PREFIX):
            yield f"{at}.resources: {quoted(name)} is not one of cpu, memory, hugepages-SIZE"
    for name, total in container_total(spec, "requests").items():
        if name in requests and parse_quantity(requests[name]) < total:
            rule = f"at least the containers' aggregate requests of {format_quantity(total, name)}"
            yield f"{at}.resources.requests.{excerpt(name)}: {requests[name]} must be {rule}"
    for index, container in enumerate(spec.containers):
        for name, limit in container.resources.limits.items():
            if name in limits and parse_quantity(limit) > parse_quantity(limits[name]):
                here = f"{at}.containers[{index}].resources.limits.{excerpt(name)}"
                yield f"{here}: {limit} must be less than or equal to pod limits of {limits[name]}"


def _name_problem(name: str) -> str:
    is_known = "/" in name or name in _ORDINARY or name.startswith(HUGEPAGES_PREFIX)
    if is_known and is_label_key(name):
        return ""
    return (
        f"{quoted(name)} must be a standard resource for containers, or fully qualified "
        f"as in example.com/gpu{suggestion(name, [*_ORDINARY, 'nvidia.com/gpu'])}"
    )


@lru_cache(maxsize=64)
def _is_whole_pages(name: str, amount: int) -> bool:
    try:
        page = parse_quantity(name.removeprefix(HUGEPAGES_PREFIX))
    except QuantityError:
        return False
    return page > 0 and amount % page == 0
