"""The chaos run under Kubernetes: a real API server is killed, frozen and cut off from Tenon.

Workloads keep changing meanwhile, so that what Tenon last saw of the cluster is soon untrue.
"""

import asyncio
import json
import os
import signal
import ssl
from collections import Counter
from contextlib import asynccontextmanager, suppress
from random import Random
from time import monotonic
from types import SimpleNamespace

import aiohttp

from tests.chaos.evidence import gathering
from tests.chaos.run import Verdict
from tests.support.bus import connected, running
from tests.support.harness import Tenon
from tests.support.kubernetes.cluster import CLAIMS, NODES, PODS, POOLS, condition
from tests.support.kubernetes.control_plane import HOST
from tests.support.kubernetes.objects import daemon_set
from tests.support.objects import consolidating_pool, deployment, pod_budget
from tests.support.relay import Relay
from tests.support.simulated_kubernetes.objects import (
    condition_of,
    is_deleting,
    name_of,
    node_of,
    seconds_of,
)

DECK = (
    *("kill api-server", "freeze api-server", "cut api-server") * 2,
    *("kill launcher", "kill scheduler", "kill intake", "kill nats-server"),
)
PATIENCE_SECONDS = 300

_FLAGS = ("--mode", "active", "--cloud", "sim", "--batch-idle", "300ms", "--sim-boot-time", "2s")
_APPS = {"web": "300m", "api": "700m", "db": "1100m"}  # The CPU of each one's pods.
_MOST_REPLICAS = 6
_DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
_UNANSWERED = (aiohttp.ClientError, TimeoutError)


def run(kube, folder, seed, faults, longest_outage, say=lambda _: None):
    """`kube` is an installed `Cluster`. An outage lasts for up to `longest_outage` seconds."""
    return asyncio.run(_Run(kube, Random(seed), longest_outage).play(folder, faults, say))


def launched_twice(books):
    launches = Counter(each.instance.claim for each in books if each.is_start)
    return [f"{claim} launched {count} instances" for claim, count in launches.items() if count > 1]


def lost_pods(books, pods):
    """The pods whose instance was terminated before they were evicted or deleted.

    Such a pod stays listed for most of a minute, as no kubelet is left to finish it. A pod that was
    bound later is not one: after an outage, kube-scheduler may still know a Node that is gone.
    """
    terminated_at = {each.instance.id: each.time for each in books if not each.is_start}
    return [
        f"{node_of(pod)} was terminated under {name_of(pod)}, which had not been evicted"
        for pod in pods
        if node_of(pod) in terminated_at and _was_live_there(pod, terminated_at[node_of(pod)])
    ]


def _was_live_there(pod, time):
    bound_by = seconds_of(condition_of(pod, "PodScheduled")["lastTransitionTime"]) + 1  # Rounded.
    return bound_by <= time and not _deleted_by(pod, time)


def _deleted_by(pod, time):
    metadata = pod["metadata"]
    if not is_deleting(pod):
        return False
    return (
        seconds_of(metadata["deletionTimestamp"]) - metadata["deletionGracePeriodSeconds"] <= time
    )


class _Run:
    def __init__(self, kube, random, longest_outage):
        self._kube, self._random, self._longest_outage = kube, random, longest_outage
        self._load = Random(random.random())
        self._breaches = {}  # In the order found, each once.

    async def play(self, folder, faults, say):
        kube, earlier = self._kube, len(self._kube.audited())
        workloads = (deployment(name, 2, cpu) for name, cpu in _APPS.items())
        pool = consolidating_pool(after="0s", budget="50%")
        kube.apply(pool, daemon_set("agent"), pod_budget("db", maxUnavailable=1), *workloads)
        async with (
            self._session() as self._admin,
            Relay(kube.port) as self._relay,
            self._tenon_behind_the_relay(folder) as self._tenon,
            connected(SimpleNamespace(url=self._tenon.nats_url)) as bus,
            gathering(bus, ["default"]) as evidence,
            asyncio.TaskGroup() as group,
        ):
            self._evidence = evidence["default"]
            judging = group.create_task(self._look_for_lost_pods())
            await self._until_none(self._loose_ends)
            async with running(self._change_the_load()):
                for number, fault in enumerate(faults, 1):
                    await asyncio.sleep(self._random.uniform(0.2, 0.6) * self._longest_outage)
                    say(f"{number}: {fault}")
                    await self._inflict(*fault.split())
            for step in (self._scale_down, self._replace_every_node, self._loose_ends):
                await self._until_none(step)
            judging.cancel()
        books = self._evidence.books
        counts = Counter(
            "instances launched" if e.is_start else "instances terminated" for e in books
        )
        counts["evictions"] = kube.writes(earlier)["create pods/eviction"]
        counts.update({f"events with the reason {k}": n for k, n in self._evidence.events.items()})
        breaches = [*self._breaches, *launched_twice(books)]
        if "Traceback" in self._tenon.log:
            breaches.append(f"a service failed by itself; see {self._tenon.log_file}")
        return Verdict(breaches, {}, counts)

    def _session(self):
        """The run's own way to the API server, which is never cut."""
        tls = ssl.create_default_context(cafile=self._kube.certificate)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return aiohttp.ClientSession(
            self._kube.server,
            connector=aiohttp.TCPConnector(ssl=tls),
            headers={"Authorization": f"Bearer {self._kube.token}"},
            timeout=aiohttp.ClientTimeout(5),
            raise_for_status=True,
        )

    @asynccontextmanager
    async def _tenon_behind_the_relay(self, folder):
        config = json.loads(self._kube.kubeconfigs["planned"].read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://{HOST}:{self._relay.port}"
        (folder / "kubeconfig").write_text(json.dumps(config))
        tenon = Tenon(folder / "tenon", "--kubeconfig", folder / "kubeconfig", *_FLAGS)
        await asyncio.to_thread(tenon.start)
        try:
            yield tenon
        finally:
            await asyncio.to_thread(tenon.stop)

    async def _items(self, path):
        async with self._admin.get(path) as response:
            return (await response.json())["items"]

    async def _patch(self, path, spec):
        media = {"Content-Type": "application/merge-patch+json"}
        async with self._admin.patch(path, data=json.dumps({"spec": spec}), headers=media):
            pass

    async def _change_the_load(self):
        """Scales a Deployment every few seconds, and now and then makes every node drift."""
        random = self._load
        while True:
            await asyncio.sleep(random.uniform(1, 9))
            with suppress(*_UNANSWERED):
                if random.random() < 0.1:
                    labels = {"generation": str(random.randrange(10**6))}
                    await self._patch(
                        f"{POOLS}/default", {"template": {"metadata": {"labels": labels}}}
                    )
                else:
                    name, replicas = random.choice(list(_APPS)), random.randint(0, _MOST_REPLICAS)
                    await self._patch(f"{_DEPLOYMENTS}/{name}", {"replicas": replicas})

    async def _inflict(self, blow, target):
        """Returns once the API server can be reached again."""
        kube, seconds = self._kube, self._random.uniform(0.3, 1) * self._longest_outage
        if target != "api-server":
            with suppress(ProcessLookupError):
                os.kill(self._tenon.children()[target], signal.SIGKILL)
        elif blow == "kill":
            kube.kill("kube-apiserver")
            await asyncio.sleep(seconds / 2)
            await asyncio.to_thread(kube.start_api_server)
        elif blow == "freeze":
            with kube.frozen("kube-apiserver"):
                await asyncio.sleep(seconds)
        else:
            self._relay.is_passing.clear()
            await asyncio.sleep(seconds)
            self._relay.is_passing.set()

    async def _look_for_lost_pods(self):
        while True:
            books = list(self._evidence.books)  # First, so that the pods are listed later.
            with suppress(*_UNANSWERED):
                self._breaches |= dict.fromkeys(lost_pods(books, await self._items(PODS)))
            await asyncio.sleep(0.5)

    async def _scale_down(self):
        """Leaves one small pod."""
        for name in _APPS:
            await self._patch(f"{_DEPLOYMENTS}/{name}", {"replicas": int(name == "web")})
        return await self._loose_ends()

    async def _replace_every_node(self):
        """Shows that Tenon still launches, evicts and terminates after the faults."""
        last = {"metadata": {"labels": {"generation": "last"}}}
        await self._patch(f"{POOLS}/default", {"template": last})
        labels = (each["metadata"]["labels"] for each in await self._items(NODES))
        return ["an old node stays"] if any(e.get("generation") != "last" for e in labels) else []

    async def _loose_ends(self):
        wanted = sum(each["spec"]["replicas"] for each in await self._items(_DEPLOYMENTS))
        pods, nodes, claims = [await self._items(each) for each in (PODS, NODES, CLAIMS)]
        ready = sum(condition(each, "Ready") == "True" and not is_deleting(each) for each in pods)
        instances = self._evidence.running
        ends = {
            f"{ready} of {wanted} pods are ready": ready != wanted,
            "the Nodes are not those of the instances": set(map(name_of, nodes))
            != instances.keys(),
            "the NodeClaims are not those of the instances": (
                set(map(name_of, claims)) != {each.claim for each in instances.values()}
            ),
        }
        return [text for text, is_loose in ends.items() if is_loose]

    async def _until_none(self, complaints):
        """Waits for there to be none. Those that are left when its patience ends are breaches."""
        deadline, left = monotonic() + PATIENCE_SECONDS, ["the API server never answered"]
        while left and monotonic() < deadline:
            await asyncio.sleep(0.5)
            with suppress(*_UNANSWERED):
                left = await complaints()
        self._breaches |= dict.fromkeys(left)
