"""The launcher's loops with the AWS fleet, on moto. The logs are in memory."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec import Raw
from msgspec.structs import replace

from tenon_cloud.aws.cloud import AwsCloud
from tenon_cloud.aws.fleet import AwsFleet
from tenon_launcher.service import LauncherService, work
from tenon_manifests.load import load_bytes
from tenon_model import labels
from tenon_model.class_status import class_drift
from tenon_model.launch import Exclusion
from tenon_model.pacing import Backoff
from tenon_model.plan import SolveOptions
from tenon_orchestrator.bus import BusOrchestrator
from tenon_runtime.settings import Settings
from tenon_solver.cluster.state import Cluster
from tenon_solver.solve import solve
from tenon_state.instances import Launch
from tenon_state.objects import Stored
from tenon_state.plans import NodeAmended, NodeChanged, NodeEntry
from tenon_state.slice import Noticed
from tests.simulation.logs import Logs
from tests.support.aws.launches import A, B
from tests.support.bus import running
from tests.support.objects import deployment, pool


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    for name in ("poll_seconds", "sweep_seconds"):
        monkeypatch.setattr(AwsFleet, name, 0.2)
    for name in ("_STATUS_SECONDS", "_NAMING_SECONDS"):
        monkeypatch.setattr(f"tenon_cloud.aws.fleet.{name}", 0.2)
    monkeypatch.setattr("tenon_launcher.cloud_retries._BACKOFF", Backoff(0.001, 0.001))


def pool_of(*capacity_types, types=("m5.large", "m5.xlarge"), **more):
    made = pool(types=list(types))
    requirements = made["spec"]["template"]["spec"]["requirements"]
    requirements[0]["values"] = list(capacity_types or ["on-demand"])
    requirements += [{"key": k, "operator": "In", "values": [v]} for k, v in more.items()]
    return made


class Launcher:
    """A running launcher. The test plays the scheduler."""

    def __init__(self, logs, offered):
        self.logs, self.offered, self.events = logs, offered, []
        self.instances = logs.view.instances
        logs.after_folding.append(self._hear)

    def _hear(self, _, records):
        self.events += (each.event for each in records if isinstance(each, Noticed))

    def plan(self, name, node_pool=None):
        """Logs the claim that the solver makes for one pod."""
        items = [node_pool or pool_of(), deployment("web", 1, "1")]
        body = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items})
        snapshot = load_bytes(body, "test").snapshot(lambda _: self.offered.catalog)
        [claim] = solve(Cluster.of(snapshot), snapshot.pending, SolveOptions()).claims
        claim, [own] = replace(claim, name=name), snapshot.setup.pools
        self.logs.write("objects", [Stored("NodePool", own.name, Raw(b"{}"), pool=own)])
        entry = NodeEntry(claim.in_flight(), "Planned", 1, 0.0, 1, claim)
        asyncio.get_running_loop().call_later(0.03, self.logs.write, "plans", [NodeChanged(entry)])

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not (found := condition()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return found

    async def reaches(self, name, *phases):
        launches = self.instances.launches
        await self.until(lambda: name in launches and launches[name].phase in phases)
        return launches[name]

    async def launch(self, name, node_pool=None):
        self.plan(name, node_pool)
        return await self.reaches(name, "Ready", "Failed", "Terminated")

    async def event(self, reason):
        return await self.until(lambda: next((e for e in self.events if e.reason == reason), None))


@asynccontextmanager
async def launcher_of(account, *records, join_timeout=900.0, **spec):
    cloud, logs = AwsCloud(account.region, account.name), Logs(0)
    offered = await cloud.offer("c", account.node_class(**spec), None, ())
    logs.write("offerings", [offered])
    logs.write("instances", records)
    launcher, settings = Launcher(logs, offered), Settings(join_timeout=join_timeout)
    async with (
        AsyncExitStack() as cleanup,
        logs.term(LauncherService) as term,
        cloud.fleet("c", term.view.offerings) as fleet,
        running(work(term, fleet, BusOrchestrator(), settings)),
    ):
        cleanup.push_async_callback(cloud.close)
        yield launcher


async def test_a_throttled_claim_is_tried_again_under_a_new_logged_token(account):
    account.gaps.shortages.append(("RequestLimitExceeded", {}))
    async with launcher_of(account) as launcher:
        logged = []
        launcher.logs.after_folding.append(
            lambda _, records: logged.extend(
                each.request.token for each in records if isinstance(each, Launch) and each.request
            )
        )
        launcher.plan("n")
        await launcher.until(lambda: len(logged) > 3)
        account.gaps.shortages.clear()
        await launcher.reaches("n", "Ready")
        sent = [each["ClientToken"] for each in account.proxy.sent("ec2:CreateFleet")]
        assert sent == [f"{token}-0" for token in dict.fromkeys(logged)]
        assert (launcher.instances.pools, launcher.instances.sold_out_until) == ({}, {})
    assert len(account.instances()) == 1


async def test_only_a_fault_of_the_request_counts_against_the_pool(account):
    async with launcher_of(account) as launcher:
        for name, code, kind, failures in [
            ("quota", "VcpuLimitExceeded", "r5.large", 0),
            ("denied", "UnauthorizedOperation", "c5.large", 1),
            ("full", "InsufficientFreeAddressesInSubnet", "m5.large", 1),
        ]:
            account.gaps.shortages[:] = [(code, {})]
            assert (await launcher.launch(name, pool_of(types=[kind]))).phase == "Failed"
            assert sum(each.failures for each in launcher.instances.pools.values()) == failures
        assert launcher.instances.sold_out_until.keys() == {
            *(Exclusion("r5.large", zone, "on-demand") for zone in (A, B)),
            *(Exclusion(zone=zone, node_class="default") for zone in (A, B)),
        }


async def test_small_on_demand_comes_before_dearer_spot_and_the_refusal_is_told(account):
    for small in ("m5.large", "r5.large"):
        small_spot = {"InstanceType": small, "bought": "spot"}
        account.gaps.shortages.append(("MaxSpotInstanceCountExceeded", small_spot))
    async with launcher_of(account) as launcher:
        narrow = pool_of("spot", "on-demand", types=["m5.large", "c5n.18xlarge"])
        launch = await launcher.launch("n", narrow)
        assert (launch.node.labels[labels.CAPACITY_TYPE], launch.price) == ("on-demand", 0.1)
        assert "MaxSpotInstanceCountExceeded" in (await launcher.event("FellBack")).message

        varied = pool_of("spot", "on-demand", types=["r5.large", "c5n.18xlarge"])
        varied["spec"]["template"]["spec"]["requirements"][2]["minValues"] = 2
        launch = await launcher.launch("varied", varied)
        assert launch.node.labels[labels.INSTANCE_TYPE] == "c5n.18xlarge"


async def test_a_pool_may_require_a_reservation_that_is_not_interruptible(account):
    terms = [{"id": account.reserve("m5.large", 1)}]
    reserved = pool_of("reserved", **{labels.RESERVATION_INTERRUPTIBLE: "false"})
    async with launcher_of(account, capacityReservationSelectorTerms=terms) as launcher:
        launch = await launcher.launch("n", reserved)
    assert launch.node.labels[labels.RESERVATION_INTERRUPTIBLE] == "false"


async def test_a_call_that_keeps_failing_is_an_event_and_holds_up_nothing_else(account):
    account.proxy.fail("ec2:DescribeInstanceStatus", "UnauthorizedOperation", times=10, status=403)
    account.proxy.fail("ec2:CreateFleet", "AuthFailure", times=10, status=401)
    async with launcher_of(account) as launcher:
        assert (await launcher.launch("n")).phase == "Ready"
        await launcher.until(lambda: len(launcher.events) == 2)
    said = {
        each.kind: each.message for each in launcher.events if each.reason == "CloudCallFailing"
    }
    assert "ec2:CreateFleet: AuthFailure" in said["NodeClaim"]
    assert "status checks cannot be read" in said["Cluster"]


async def test_a_type_whose_node_never_joins_is_put_aside_unless_it_is_proven_or_the_only_one(
    account, monkeypatch
):
    async def joined(_, node, instance):
        return node.name == "good"

    monkeypatch.setattr(BusOrchestrator, "joined", joined)
    async with launcher_of(account, join_timeout=0.01) as launcher:
        await launcher.launch("good", pool_of(types=["c5.large"]))
        for name, types in {
            "proven": ["c5.large", "m5.xlarge"],
            "only": ["r5.large"],
            "suspect": ["m5.large", "m5.xlarge"],
        }.items():
            assert (await launcher.launch(name, pool_of(types=types))).reason == "NeverJoined"
        assert [*launcher.instances.sold_out_until] == [Exclusion("m5.large", node_class="default")]
        assert launcher.instances.pools["default"].failures == 3


async def test_an_instance_that_dies_is_reported_with_ec2s_reason(account, monkeypatch):
    def kill(launch, why):
        account.gaps.overrides[launch.instance_id] = {"StateReason": {"Message": why}}
        account.ec2.terminate_instances(InstanceIds=[launch.instance_id])

    async with launcher_of(account) as launcher:
        ready = await launcher.launch("ready")
        account.gaps.lags = True
        launcher.plan("starting")
        kill(await launcher.reaches("starting", "Launched"), "Client.InvalidKMSKey.InvalidState")
        account.gaps.unlisted.clear()
        ended = await launcher.reaches("starting", "Terminated")
        assert ended.reason == "Vanished"
        assert ended.message.endswith("Client.InvalidKMSKey.InvalidState")

        monkeypatch.setattr(AwsFleet, "listing_lag", 0.0)
        kill(ready, "Client.UserInitiatedShutdown")
        assert "UserInitiatedShutdown" in (await launcher.reaches("ready", "Terminated")).message


def failing(instance_id, check, seconds):
    since = datetime.now(UTC) - timedelta(seconds=seconds)
    detail = {"Name": "reachability", "Status": "failed", "ImpairedSince": since}
    return {"InstanceId": instance_id, check: {"Status": "impaired", "Details": [detail]}}


def scheduled(instance_id, description):
    event = {"Code": "system-reboot", "Description": description}
    return {"InstanceId": instance_id, "Events": [event]}


async def test_status_checks_mark_a_node_unhealthy_and_scheduled_events_interrupt_it(account):
    async with launcher_of(account) as launcher:
        host, guest, spared = [
            (await launcher.launch(name)).instance_id for name in ("host", "guest", "spared")
        ]
        account.gaps.statuses = [
            failing(host, "SystemStatus", 130),
            failing(guest, "InstanceStatus", 130),
            failing(spared, "InstanceStatus", -600),
            failing(spared, "AttachedEbsStatus", 600),
            scheduled(spared, "[Completed] scheduled reboot"),
            scheduled(host, "scheduled reboot"),
        ]
        unhealthy, interrupted = (
            launcher.instances.health_problems,
            launcher.instances.interruptions,
        )
        await launcher.until(lambda: interrupted and len(unhealthy) > 1)
        assert (unhealthy.keys(), interrupted.keys()) == ({"host", "guest"}, {"host"})
        assert (await launcher.event("ScheduledMaintenance")).message.endswith("system-reboot")
        account.gaps.statuses = []
        await launcher.until(lambda: not unhealthy)


async def test_a_running_instance_is_named_after_its_node_and_drifts_with_its_groups(account):
    def name_tag():
        [instance] = account.instances().values()
        return next(each["Value"] for each in instance["Tags"] if each["Key"] == "Name")

    def drift():
        launch, offered = launcher.instances.launches["n"], launcher.offered
        return class_drift(launch.origin, launch.node.labels, offered.node_class, offered.status)

    async with launcher_of(account) as launcher:
        launch = await launcher.launch("n")
        assert (name_tag(), drift()) == ("n", None)
        entry = launcher.logs.view.plans.nodes["n"]
        registered = replace(entry, node=replace(entry.node, node_name="ip-10-0-0-7"))
        launcher.logs.write("plans", [NodeAmended(registered)])
        account.gaps.overrides[launch.instance_id] = {"SecurityGroups": [{"GroupId": "sg-other"}]}
        assert "security groups" in await launcher.until(drift)
        await launcher.until(lambda: account.proxy.sent("ec2:CreateTags"))
        await launcher.until(lambda: name_tag() == "ip-10-0-0-7")


async def test_an_orphan_is_reported_with_its_price_and_an_untagged_adopted_one_is_not(account):
    tags = {f"kubernetes.io/cluster/{account.name}": "owned", labels.POOL: "default"}
    pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
    adopted, leaked = account.ec2.run_instances(
        ImageId=account.image,
        InstanceType="m5.xlarge",
        SubnetId=account.subnets["a"],
        MinCount=2,
        MaxCount=2,
        TagSpecifications=[{"ResourceType": "instance", "Tags": pairs}],
    )["Instances"]
    known = Launch("adopted", "Ready", 0.0, instance_id=adopted["InstanceId"])
    async with launcher_of(account, known) as launcher:
        event = await launcher.event("Orphaned")
        assert launcher.events == [event]
    assert event.name == leaked["InstanceId"]
    assert f"on-demand m5.xlarge in {A}, at about $0.2100 an hour" in event.message


async def test_a_node_that_was_adopted_with_no_catalog_is_priced_once_there_is_one(account):
    async with launcher_of(account) as first:
        launch = await first.launch("n")
    adopted = replace(launch, price=None, origin=replace(launch.origin, further_hash=""))
    async with launcher_of(account, adopted) as launcher:
        launcher.logs.write("objects", [first.logs.view.objects.get("NodePool", "default")])
        launcher.logs.write("plans", [NodeChanged(NodeEntry(launch.node, "Ready", 1, 0.0, 1))])
        await launcher.until(lambda: launcher.instances.launches["n"].price)
        assert launcher.instances.launches["n"] == launch
