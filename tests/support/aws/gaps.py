"""What moto lacks: prices, public parameters, reservations, launch tokens and capacity errors."""

import json
from datetime import UTC, datetime, timedelta

from botocore import xform_name

from tests.support.aws.wire import ASKED, Refusal

PRICES = {
    "c5.large": 0.08,
    "m5.large": 0.1,
    "m5.xlarge": 0.21,
    "m5.metal": 4.6,
    "m6g.large": 0.09,
    "g4dn.xlarge": 0.5,
    "inf1.xlarge": 0.3,
    "c5n.18xlarge": 3.9,
    "r5.large": 0.12,
    "r5.xlarge": 0.25,
}
SPOT_SHARE = 0.25
DEDICATED_RATE = 1.06


class Gaps:
    def __init__(self, moto):
        self._moto = moto
        self.prices = dict(PRICES)
        self.parameters = {}
        self.denied_parameters = set()
        self.cluster = None  # One that moto cannot create.
        self.images = {}  # By ID: the fields that RegisterImage drops.
        self.reservations = {}
        self.placement_groups = []
        self.processor_features = {}  # By instance type.
        self.shortages = []  # (error code, the fields of the overrides that fail with it)
        self.messages = {}  # By error code.
        self.statuses = []  # As DescribeInstanceStatus gives them.
        self.overrides = {}  # By instance: fields that DescribeInstances gives instead of moto's.
        self.unlisted = set()  # Instances that DescribeInstances does not know yet.
        self.lags = False  # Whether each new instance starts out unlisted.
        self.protected = set()
        self._fleets = {}
        self._launched = {}  # By instance: its template's data.

    def json_answer(self, action, request):
        if action == "pricing:GetProducts":
            wanted = {each["Field"]: each["Value"] for each in request["Filters"]}
            metal = "bare metal" in wanted["productFamily"]
            names = [name for name in self.prices if name.endswith(".metal") == metal]
            rate = DEDICATED_RATE if wanted["tenancy"] == "Dedicated" and not metal else 1
            return {"PriceList": [_product(name, self.prices[name] * rate) for name in names]}
        if action == "ssm:GetParameter" and request["Name"].startswith("/aws/"):
            if request["Name"] in self.denied_parameters:
                raise Refusal("AccessDeniedException")
            if request["Name"] not in self.parameters:
                raise Refusal("ParameterNotFound")
            return {"Parameter": {"Value": self.parameters[request["Name"]]}}
        if action == "eks:DescribeCluster" and self.cluster:
            return {"cluster": self.cluster}
        return None

    def ec2_answer(self, region, operation, request):
        ec2, name = self._moto.client("ec2", region), xform_name(operation)
        own = getattr(self, f"_{name}", None)
        return own(ec2, request) if own else getattr(ec2, name)(**request)

    def _describe_instance_types(self, ec2, _):
        answer = ec2.describe_instance_types(InstanceTypes=list(PRICES))
        for each in answer["InstanceTypes"]:
            if features := self.processor_features.get(each["InstanceType"]):
                each["ProcessorInfo"]["SupportedFeatures"] = features
        return answer

    def _describe_instance_type_offerings(self, ec2, request):
        region = ec2.meta.region_name
        items = [
            {"InstanceType": name, "LocationType": request["LocationType"], "Location": region + z}
            for name in PRICES
            for z in ("a" if name == "m5.metal" else "abc")
        ]
        return {"InstanceTypeOfferings": items}

    def _describe_spot_price_history(self, ec2, _):
        now = datetime.now(UTC)
        items = [
            {
                "InstanceType": name,
                "AvailabilityZone": ec2.meta.region_name + zone,
                "SpotPrice": f"{price * share:.6f}",
                "Timestamp": now - timedelta(hours=age),
            }
            for age, share in ((1, SPOT_SHARE), (5, 0.9))  # The newest comes first.
            for name, price in self.prices.items()
            for zone in "ab"
        ]
        return {"SpotPriceHistory": items}

    def _describe_images(self, ec2, request):
        found = ec2.describe_images(**request)["Images"]
        return {"Images": [each | self.images.get(each["ImageId"], {}) for each in found]}

    def _describe_placement_groups(self, _, request):
        [wanted] = request.get("GroupIds") or request["GroupNames"]
        if found := [e for e in self.placement_groups if wanted in (e["GroupId"], e["GroupName"])]:
            return {"PlacementGroups": found}
        raise Refusal("InvalidPlacementGroup.Unknown")

    def _in_placement_group(self, ec2, name):
        [group] = (each["GroupId"] for each in self.placement_groups if each["GroupName"] == name)
        ids = [
            i for i, e in self._launched.items() if e.get("Placement", {}).get("GroupId") == group
        ]
        return ec2.describe_instances(InstanceIds=ids) if ids else {"Reservations": []}

    def _describe_capacity_reservations(self, _, request):
        ids = request.get("CapacityReservationIds", self.reservations)
        if any(each not in self.reservations for each in ids):
            raise Refusal("InvalidCapacityReservationId.NotFound")
        found = (self.reservations[each] for each in ids)
        wanted = request.get("Filters", ())
        return {"CapacityReservations": [each for each in found if _matches(each, wanted)]}

    def _describe_instances(self, ec2, request):
        wanted = {each["Name"]: each["Values"] for each in request["Filters"]}
        if sum(map(len, wanted.values())) > 200:
            raise Refusal("FilterLimitExceeded")
        if names := wanted.get("placement-group-name"):
            return self._in_placement_group(ec2, *names)
        reservations = wanted.pop("capacity-reservation-id", None)
        states = wanted.pop("instance-state-name", None)
        known = [{"Name": name, "Values": values} for name, values in wanted.items()]
        found = [
            each | self._from_template(name) | self.overrides.get(name, {})
            for launch in ec2.describe_instances(Filters=known)["Reservations"]
            for each in launch["Instances"]
            if (name := each["InstanceId"]) not in self.unlisted
        ]
        if states:
            found = [each for each in found if each["State"]["Name"] in states]
        if reservations:
            found = [each for each in found if each.get("CapacityReservationId") in reservations]
        return {"Reservations": [{"Instances": [each]} for each in found]}

    def _describe_instance_status(self, _, request):
        def facts(status):
            return {
                "instance-status.status": [status.get("InstanceStatus", {}).get("Status")],
                "system-status.status": [status.get("SystemStatus", {}).get("Status")],
                "event.code": [each["Code"] for each in status.get("Events", ())],
            }

        found = [
            status
            for status in self.statuses
            if all(set(facts(status)[e["Name"]]) & set(e["Values"]) for e in request["Filters"])
        ]
        return {"InstanceStatuses": found}

    def _from_template(self, instance_id):
        if not (data := self._launched.get(instance_id)):
            return {}
        groups = data["NetworkInterfaces"][0]["Groups"]
        fields = {"SecurityGroups": [{"GroupId": each} for each in groups]}
        if (reservation := self._reservation(data)) and reservation["State"] == "active":
            fields["CapacityReservationId"] = reservation["CapacityReservationId"]
        return fields

    def _reservation(self, data):
        target = data.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget")
        return target and self.reservations[target["CapacityReservationId"]]

    def _terminate_instances(self, ec2, request):
        if self.protected.intersection(request["InstanceIds"]):
            raise Refusal("OperationNotPermitted")
        answer = ec2.terminate_instances(**request)
        for each in request["InstanceIds"]:
            if reservation := self._reservation(self._launched.pop(each, {})):
                reservation["AvailableInstanceCount"] += 1
        return answer

    def _create_fleet(self, ec2, request):
        token = request["ClientToken"]
        if len(token) > 64:
            raise Refusal("InvalidParameterValue")
        if token not in self._fleets:
            self._fleets[token] = (request, self._launch(ec2, request))
        if self._fleets[token][0] != request:
            raise Refusal("IdempotentParameterMismatch")
        return self._fleets[token][1]

    def _launch(self, ec2, request):
        """Tries the overrides by priority, or else by price, and reports each that fails."""
        options = [
            (config["LaunchTemplateSpecification"], override)
            for config in request["LaunchTemplateConfigs"]
            for override in config["Overrides"]
        ]
        options.sort(key=lambda each: each[1].get("Priority", PRICES[each[1]["InstanceType"]]))
        bought, errors = request["TargetCapacitySpecification"]["DefaultTargetCapacityType"], []
        for template, override in options:
            data = template_data(ec2, template["LaunchTemplateName"])
            config = {"LaunchTemplateSpecification": template}
            if code := self._shortage(override | {"bought": bought}, data):
                failed = {"LaunchTemplateAndOverrides": config | {"Overrides": override}}
                message = self.messages.get(code, ASKED)
                errors.append(failed | {"ErrorCode": code, "ErrorMessage": message})
                continue
            target = {"TotalTargetCapacity": 1}
            target["DefaultTargetCapacityType"] = "spot" if bought == "spot" else "on-demand"
            only = {"LaunchTemplateConfigs": [config | {"Overrides": [override]}]}
            answer = ec2.create_fleet(**request | only | {"TargetCapacitySpecification": target})
            self._note(answer["Instances"][0]["InstanceIds"][0], data)
            return answer | {"Errors": errors}
        return {"Errors": errors}

    def _shortage(self, facts, data):
        reservation = self._reservation(data)
        if reservation and not reservation["AvailableInstanceCount"]:
            return "ReservationCapacityExceeded"
        facts |= {"image": data["ImageId"]}
        facts |= {"reservation": reservation and reservation["CapacityReservationId"]}
        return next((code for code, of in self.shortages if of.items() <= facts.items()), None)

    def _note(self, instance_id, data):
        self._launched[instance_id] = data
        if self.lags:
            self.unlisted.add(instance_id)
        if reservation := self._reservation(data):
            reservation["AvailableInstanceCount"] -= 1


def template_data(ec2, name):
    versions = ec2.describe_launch_template_versions(LaunchTemplateName=name)
    return versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]


def _product(name, price):
    rate = {"unit": "Hrs", "pricePerUnit": {"USD": f"{price:.10f}"}}
    terms = {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": rate}}}}
    return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})


def _matches(reservation, filters):
    tags = {f"tag:{each['Key']}": each["Value"] for each in reservation["Tags"]}
    facts = tags | {
        "state": reservation["State"],
        "owner-id": reservation["OwnerId"],
        "instance-match-criteria": reservation["InstanceMatchCriteria"],
    }
    return all(facts.get(each["Name"]) in each["Values"] for each in filters)
