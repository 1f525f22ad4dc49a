"""In-place resize: what a pod holds while a resize is unfinished, and what its successor asks."""

from msgspec.structs import replace

from tenon_manifests.objects.base import Quantities
from tenon_manifests.objects.pods import Container, Pod, PodSpec
from tenon_model.quantity import parse_quantity


def as_held(pod: Pod) -> Pod:
    """Returns the pod with the requests that kube-scheduler counts for it.

    They are the larger of spec and status, or the status alone if the resize is infeasible.
    """
    status = pod.status
    statuses = {e.name: e for e in status.container_statuses + status.init_container_statuses}
    if not statuses:
        return pod

    def held(container: Container) -> Container:
        if (own := statuses.get(container.name)) is None:
            return container
        wanted = {} if status.is_resize_infeasible else container.resources.requests
        requests = _larger(_larger(wanted, own.resources.requests), own.allocated_resources)
        return replace(container, resources=replace(container.resources, requests=requests))

    spec = pod.spec
    containers, init = tuple(map(held, spec.containers)), tuple(map(held, spec.init_containers))
    return replace(pod, spec=replace(spec, containers=containers, init_containers=init))


def as_recreated(pod: Pod, template: PodSpec) -> Pod:
    """Returns the pod with each container at least as large as its template has it.

    A pod of generation 1 has never been resized. Whatever admitted it at its size, such as the
    Vertical Pod Autoscaler's webhook, will do the same for its successor.
    """
    if pod.metadata.generation == 1:
        return pod
    originals = {e.name: e.resources for e in template.containers + template.init_containers}

    def recreated(container: Container) -> Container:
        own, original = container.resources, originals.get(container.name)
        if original is None or original == own:
            return container
        requests = _larger(own.requests, original.limits | original.requests)
        if requests == own.requests:
            return container
        limits = own.limits | original.limits
        return replace(container, resources=replace(own, requests=requests, limits=limits))

    spec = pod.spec
    containers = tuple(map(recreated, spec.containers))
    init = tuple(map(recreated, spec.init_containers))
    if (containers, init) == (spec.containers, spec.init_containers):
        return pod
    return replace(pod, spec=replace(spec, containers=containers, init_containers=init))


def _larger(first: Quantities, second: Quantities) -> Quantities:
    return first | {
        name: amount
        for name, amount in second.items()
        if name not in first or parse_quantity(amount) > parse_quantity(first[name])
    }
