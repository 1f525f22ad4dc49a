"""Launches a prepared request through EC2 Fleet, and interprets the responses."""

from collections.abc import Iterator
from time import time

import structlog

from tenon_cloud.aws import tags
from tenon_cloud.aws.addresses import SubnetAddresses
from tenon_cloud.aws.api import Api, AwsError, Json
from tenon_cloud.aws.fleet_calls import FleetCall, fleet_calls, template_for
from tenon_cloud.aws.fleet_errors import NO_ADDRESSES, FleetError, causes, refusal_for
from tenon_cloud.aws.instances import provider_id
from tenon_cloud.aws.templates import Templates, is_missing_template
from tenon_cloud.protocol import Launched, LaunchRefused
from tenon_model.class_status import Origin
from tenon_model.launch import Instance, LaunchRequest, Market
from tenon_state.offerings import Offerings

_log = structlog.get_logger()


class FleetLauncher:
    """Makes a request's `CreateFleet` calls in order, until one launches an instance."""

    def __init__(
        self, api: Api, offerings: Offerings, templates: Templates, addresses: SubnetAddresses
    ) -> None:
        self._api = api
        self._offerings = offerings
        self._templates = templates
        self._addresses = addresses

    async def launch(self, request: LaunchRequest) -> Launched:
        errors: list[FleetError] = []
        sold_out: dict[Market, None] = {}
        names = [each.name for each in request.prepared.templates]
        if not names:
            raise LaunchRefused("the request was made for another cloud")
        self._templates.touch(names)
        for call in fleet_calls(request):
            answer, failures = await self._create_fleet(request, call, names)
            errors += failures
            sold_out |= dict.fromkeys(self._sold_out(request, failures))
            if any(is_missing_template(each.code) for each in failures):
                self._templates.forget(names)
            if instance := _instance(request, call, answer):
                for text in {each.code: each.text for each in errors}.values():
                    _log.info("launched a later choice", node=request.claim, after=text)
                return Launched(instance, tuple(sold_out))
            # Go on to the next capacity type only after a market-specific error in a response. A
            # call that raised may succeed on replay, which would launch twice, and any other error
            # is no reason to pay more.
            if not answer or not any(each.is_market_specific for each in failures):
                break
        raise refusal_for(errors, tuple(sold_out))

    async def _create_fleet(
        self, request: LaunchRequest, call: FleetCall, names: list[str]
    ) -> tuple[Json, list[FleetError]]:
        try:
            answer = await self._api.call("ec2:CreateFleet", **call.parameters)
        except AwsError as error:
            failure = FleetError(error.code, str(error), tuple(call.markets))
            is_early = is_missing_template(error.code) and self._templates.may_be_propagating(names)
            if is_early or not (error.definite or failure.is_market_specific):
                raise
            return {}, [failure]
        return answer, causes([_error(request, call, each) for each in answer.get("Errors", ())])

    def _sold_out(self, request: LaunchRequest, errors: list[FleetError]) -> Iterator[Market]:
        offered = self._offerings.offered.get(request.node_class)
        subnets = offered.status.subnets if offered and offered.status else ()
        for error in errors:
            for market in error.markets if error.is_market_specific else ():
                if error.reason == NO_ADDRESSES:
                    self._addresses.mark_full(request.prepared.subnets[market[1]])
                    if market[1] in self._addresses.best(subnets):
                        continue  # The zone has another subnet for the next claim.
                yield market


def _markets(request: LaunchRequest, call: FleetCall, item: Json) -> tuple[Market, ...]:
    """Returns the call's markets that an item of the response names, or all if it names none."""
    said = item.get("LaunchTemplateAndOverrides", {}).get("Overrides", {})
    return tuple(
        (name, zone, capacity_type)
        for name, zone, capacity_type in call.markets
        if (item.get("InstanceType") or said.get("InstanceType")) in (None, name)
        and said.get("AvailabilityZone") in (None, zone)
        and said.get("SubnetId") in (None, request.prepared.subnets[zone])
    )


def _error(request: LaunchRequest, call: FleetCall, item: Json) -> FleetError:
    code = item.get("ErrorCode", "Unknown")
    text = str(AwsError("ec2:CreateFleet", code, item.get("ErrorMessage", ""), definite=True))
    return FleetError(code, text, _markets(request, call, item))


def _instance(request: LaunchRequest, call: FleetCall, answer: Json) -> Instance | None:
    for item in answer.get("Instances", ()):
        for instance_id in item.get("InstanceIds", ()):
            markets = _markets(request, call, item)
            if len(markets) != 1:  # The retry finds the instance by its claim tag.
                message = f"the answer does not say where {instance_id} is"
                raise AwsError("ec2:CreateFleet", "UnclearAnswer", message, definite=False)
            market, prepared = markets[0], request.prepared
            origin = Origin(
                class_hash=prepared.tags[tags.CLASS_HASH],
                image=template_for(request, market, call.reservation_id).image,
                subnet=prepared.subnets[market[1]],
                security_groups=prepared.security_groups,
            )
            return Instance(
                instance_id,
                provider_id(market[1], instance_id),
                request.claim,
                *market,
                launched_at=time(),
                reservation_id=call.reservation_id,
                origin=origin.completed_by(prepared.origin),
            )
    return None
