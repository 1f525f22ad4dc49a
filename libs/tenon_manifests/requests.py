"""Computes a pod's resource requests: the defaults that limits imply, and the pod's total."""

from typing import Literal

from msgspec.structs import replace

from tenon_manifests.cancellation import checkpoint
from tenon_manifests.objects import base
from tenon_manifests.objects.pods import Container, PodSpec
from tenon_model.quantity import (
    CPU,
    MEMORY,
    Resources,
    add_to,
    format_quantity,
    parse_quantity,
    parse_resources,
    raise_to,
)

Side = Literal["requests", "limits"]

_NO_DEFAULTS = base.Resources()


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def with_implied_requests(spec: PodSpec) -> PodSpec:
    """Copies each limit that has no request into the requests, as the API server does."""
    for each in spec.containers + spec.init_containers:
        if not each.resources.limits.keys() <= each.resources.requests.keys():
            spec = with_container_defaults(spec, _NO_DEFAULTS)
            break
    if spec.resources and spec.resources.limits:
        used = container_total(spec, "requests")
        shared = {name: format_quantity(used[name], name) for name in (CPU, MEMORY) if name in used}
        requests = spec.resources.limits | shared | spec.resources.requests
        spec = replace(spec, resources=replace(spec.resources, requests=requests))
    return spec


def with_container_defaults(spec: PodSpec, defaults: base.Resources) -> PodSpec:
    """Fills each container's gaps: a request from its own limit first, then from `defaults`."""

    def filled(container: Container) -> Container:
        checkpoint()
        own = container.resources
        requests, limits = (
            defaults.requests | own.limits | own.requests,
            defaults.limits | own.limits,
        )
        return replace(container, resources=base.Resources(requests, limits))

    return replace(
        spec,
        containers=tuple(map(filled, spec.containers)),
        init_containers=tuple(map(filled, spec.init_containers)),
    )


def container_total(spec: PodSpec, side: Side) -> Resources:
    """The most that the containers use at once. A sidecar runs beside all that start after it."""
    running: Resources = {}
    peak: Resources = {}
    for container in spec.init_containers:
        checkpoint()
        step = parse_resources(getattr(container.resources, side))
        add_to(step, running)
        raise_to(peak, step)
        if is_sidecar(container):
            running = step
    for container in spec.containers:
        for name, text in getattr(container.resources, side).items():
            running[name] = running.get(name, 0) + parse_quantity(text)
    if peak:
        raise_to(running, peak)
    return running


def pod_total(spec: PodSpec, side: Side) -> Resources:
    """The containers' total, except where the pod states an amount of its own."""
    total = container_total(spec, side)
    if spec.resources:
        total |= parse_resources(getattr(spec.resources, side))
    return total


def effective_requests(spec: PodSpec) -> Resources:
    """What kube-scheduler reserves for an admitted pod, without the amounts that are zero."""
    total = pod_total(spec, "requests")
    if spec.overhead:
        add_to(total, parse_resources(spec.overhead))
    return {name: amount for name, amount in sorted(total.items()) if amount > 0}
