"""Launches a prepared request through EC2 Fleet, and interprets the responses."""

from time import time

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Api, AwsError, Json
from tenon_cloud.aws.blaming import Blame
from tenon_cloud.aws.fleet_calls import FleetCall, fleet_calls, template_for
from tenon_cloud.aws.fleet_errors import NO_CAPACITY, FleetError, causes, refusal_for, summary
from tenon_cloud.aws.instances import provider_id
from tenon_cloud.aws.preparing import RequestPreparer
from tenon_cloud.aws.templates import Templates
from tenon_cloud.protocol import Launched, LaunchRefused, TokenSpent
from tenon_model.class_status import Origin
from tenon_model.launch import Exclusion, Instance, LaunchRequest, Market


class FleetLauncher:
    """Makes a request's `CreateFleet` calls in order, until one launches an instance."""

    def __init__(
        self, api: Api, preparer: RequestPreparer, templates: Templates, blame: Blame
    ) -> None:
        self._api = api
        self._preparer = preparer
        self._templates = templates
        self._blame = blame

    async def launch(self, request: LaunchRequest) -> Launched:
        if not request.prepared.templates:
            raise LaunchRefused("the request was made for another cloud")
        errors: list[FleetError] = []
        sold_out: dict[Exclusion, None] = {}
        is_narrow = False
        for call in fleet_calls(request):
            answer, failures = await self._create_fleet(request, call)
            errors += failures
            sold_out |= dict.fromkeys(self._blame.exclusions(request, failures))
            if any(each.is_throttle for each in failures):
                self._api.slow_down("ec2:CreateFleet")
            if instance := _instance(request, call, answer):
                notable = (e for e in errors if e.is_narrow and e.reason != NO_CAPACITY)
                return Launched(instance, tuple(sold_out), summary(notable))
            if self._will_pass(call, failures):
                raise TokenSpent(summary(failures))
            if any(each.is_missing_template for each in failures):
                self._templates.forget(call.templates)
            # Go on to the next capacity type only after a narrow error in a response. A call that
            # raised may succeed on replay, which would launch twice, and any other error is no
            # reason to pay more.
            is_narrow = any(each.is_narrow for each in failures)
            if not (answer and is_narrow):
                break
        raise refusal_for(errors, sold_out, is_narrow=is_narrow)

    async def _create_fleet(
        self, request: LaunchRequest, call: FleetCall
    ) -> tuple[Json, list[FleetError]]:
        """Returns EC2's answer and its errors. The answer is empty if the whole call is refused."""
        try:
            await self._preparer.create_templates(request, call.templates)
            answer = await self._api.call("ec2:CreateFleet", **call.parameters)
        except AwsError as error:
            failure = FleetError(error.code, str(error), tuple(call.markets), call.reservation_id)
            if self._is_early(call, failure) or not (error.definite or failure.is_shortage):
                raise
            return {}, [failure]
        return answer, causes([_error(request, call, each) for each in answer.get("Errors", ())])

    def _will_pass(self, call: FleetCall, failures: list[FleetError]) -> bool:
        """Whether the same call may well succeed in a moment, as EC2 did not judge every choice."""
        if failures and all(each.is_server_fault for each in failures):
            return True
        return any(each.is_throttle or self._is_early(call, each) for each in failures)

    def _is_early(self, call: FleetCall, failure: FleetError) -> bool:
        return failure.is_missing_template and self._templates.may_be_propagating(call.templates)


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
    markets = _markets(request, call, item) or tuple(call.markets)
    return FleetError(code, text, markets, call.reservation_id)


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
