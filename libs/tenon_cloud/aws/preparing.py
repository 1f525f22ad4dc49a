"""Settles a launch request's subnets, launch templates and tags before it is logged."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tenon_cloud.aws import tags
from tenon_cloud.aws.addresses import SubnetAddresses
from tenon_cloud.aws.api import AwsError, Json
from tenon_cloud.aws.bootstrap.node import BadUserData
from tenon_cloud.aws.fleet_errors import NO_ADDRESSES, FleetError, refusal_for, refused
from tenon_cloud.aws.selectors import CAPACITY_BLOCK
from tenon_cloud.aws.template_data import Variant, template_data
from tenon_cloud.aws.templates import Templates, template_name
from tenon_cloud.ec2.capacity import EFA
from tenon_cloud.protocol import NoCapacity
from tenon_model.class_status import class_origin
from tenon_model.launch import Choice, Exclusion, LaunchRequest, Prepared, Template
from tenon_model.quantity import ONE, PODS
from tenon_state.offerings import Offered, Offerings

_MOST_OVERRIDES = 300
_MOST_TEMPLATES = 50
_MOST_RESERVATIONS = 5  # Each is a template and a call of its own.


class RequestPreparer:
    """Completes a request, so that repeating it later makes the same calls to EC2."""

    def __init__(
        self,
        owner: tags.Owner,
        offerings: Offerings,
        templates: Templates,
        addresses: SubnetAddresses,
    ) -> None:
        self._owner = owner
        self._offerings = offerings
        self._templates = templates
        self._addresses = addresses

    async def prepare(self, request: LaunchRequest) -> LaunchRequest:
        offered = self._offerings.offered.get(request.node_class)
        if offered is None or offered.status is None:
            raise refused("NodeClassNotReady", f"{request.node_class} has not been resolved")
        node_class, status = offered.node_class, offered.status
        if not status.ready:
            raise refused("NodeClassNotReady", f"{node_class.name}: {status.why_not_ready}")
        try:
            await self._addresses.refresh(status.subnets)
            subnets = self._addresses.best(status.subnets)
            choices, variants = _within_limits(_variants(_reachable(request, subnets), offered))
            self._addresses.reserve(subnets[choices[0].zones[0]], _addresses_for(request))
        except AwsError as error:
            if error.definite:
                raise refusal_for([FleetError(error.code, str(error))]) from error
            raise
        own = {tags.CLAIM: request.claim, tags.CLASS_HASH: node_class.settings_hash()}
        prepared = Prepared(
            templates=tuple(self._template(request, offered, *each) for each in variants.items()),
            subnets=subnets,
            security_groups=tuple(each.id for each in status.security_groups),
            tags={tags.NAME: request.claim} | self._owner.pool_tags(node_class, request.pool) | own,
            context=node_class.launch.context,
            origin=class_origin(node_class, status),
        )
        return replace(request, choices=choices, prepared=prepared)

    async def create_templates(self, request: LaunchRequest, names: Sequence[str]) -> None:
        """Creates those of a prepared request's templates that one call needs, side by side.

        Their content is not logged, so it is built again. If the class has changed since, a name
        may no longer match, and EC2 refuses the call unless that template already exists.
        """
        self._templates.touch(names)
        unknown = self._templates.unknown_among(names)
        offered = self._offerings.offered.get(request.node_class)
        if not (unknown and offered and offered.status and offered.status.ready):
            return
        owned_by = self._owner.pool_tags(offered.node_class, request.pool)
        variants = dict.fromkeys(variant for _, variant in _variants(request, offered))
        contents = [self._data(request, offered, each) for each in variants]
        creations = [
            self._templates.ensure(each, owned_by)
            for each in contents
            if template_name(each) in unknown
        ]
        for outcome in await asyncio.gather(*creations, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def _data(self, request: LaunchRequest, offered: Offered, variant: Variant) -> Json:
        assert offered.status is not None
        try:
            return template_data(self._owner, request, offered.node_class, offered.status, variant)
        except BadUserData as error:
            raise refused("InvalidUserData", f"{offered.node_class.name}: {error}") from error

    def _template(
        self, request: LaunchRequest, offered: Offered, variant: Variant, instance_types: list[str]
    ) -> Template:
        return Template(
            name=template_name(self._data(request, offered, variant)),
            image=variant.image,
            instance_types=tuple(dict.fromkeys(instance_types)),
            capacity_type=variant.capacity_type,
            reservation_id=variant.reservation_id,
            is_block=variant.is_block,
        )


def _reachable(request: LaunchRequest, subnets: dict[str, str]) -> LaunchRequest:
    """Removes from the request the zones in which the class has no free IP address."""
    narrowed = (
        replace(each, zones=tuple(zone for zone in each.zones if zone in subnets))
        for each in request.choices
    )
    if choices := tuple(each for each in narrowed if each.zones):
        return replace(request, choices=choices)
    zones = sorted({zone for each in request.choices for zone in each.zones})
    message = f"{request.node_class} has no free address in {', '.join(zones)}"
    full = (Exclusion(zone=each, node_class=request.node_class) for each in zones)
    raise refused(NO_ADDRESSES, message, full, is_narrow=True)


def _variants(request: LaunchRequest, offered: Offered) -> Iterator[tuple[Choice, Variant]]:
    assert offered.status is not None
    kinds = {each.name: each for each in offered.catalog.instance_types}
    blocks = {each.id for each in offered.status.reservations if each.type == CAPACITY_BLOCK}
    for choice in request.choices:
        kind = kinds.get(choice.instance_type)
        if kind and (image := offered.status.image_for(kind.labels)):
            efas = kind.capacity.get(EFA, 0) // ONE if request.requested.get(EFA) else 0
            bought = (choice.capacity_type, choice.reservation_id, choice.reservation_id in blocks)
            yield choice, Variant(image.id, kind.capacity[PODS] // ONE, efas, *bought)


def _within_limits(
    options: Iterator[tuple[Choice, Variant]],
) -> tuple[tuple[Choice, ...], dict[Variant, list[str]]]:
    """Returns the best choices that fit `CreateFleet`'s limits, and each template's types."""
    choices: list[Choice] = []
    variants: dict[Variant, list[str]] = {}
    overrides: Counter[tuple[str, str | None]] = Counter()
    for choice, variant in options:
        attempt = (choice.capacity_type, choice.reservation_id)
        reservations = {each for _, each in (*overrides, attempt) if each}
        if (
            overrides[attempt] + len(choice.zones) <= _MOST_OVERRIDES
            and (variant in variants or len(variants) < _MOST_TEMPLATES)
            and len(reservations) <= _MOST_RESERVATIONS
        ):
            overrides[attempt] += len(choice.zones)
            choices.append(choice)
            variants.setdefault(variant, []).append(choice.instance_type)
    if not choices:
        raise NoCapacity(())
    return tuple(choices), variants


def _addresses_for(request: LaunchRequest) -> int:
    return 1 + request.requested.get(PODS, 0) // ONE
