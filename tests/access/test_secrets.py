"""A canary in every place where manifests hold secrets, and a search for it in all that is kept."""

import json

import pytest
import yaml
from click.testing import CliRunner

from tenon_cli.main import main
from tests.support.canary import (
    APPLIED,
    CANARY,
    USER_DATA,
    answers,
    files_holding,
    node_class,
    secretive,
    stored,
)
from tests.support.listener import Listener
from tests.support.objects import deleted, deployment, manifest, pod, pool


def with_spec(name, **fields):
    obj = secretive(pod(name))
    obj["spec"] |= fields
    return obj


SOUND = [
    secretive(pod("single")),
    secretive(deployment("web", 2)),
    secretive(deployment("agent", None, kind="DaemonSet")),
    manifest("Secret", "keys", type="Opaque", stringData={"key": CANARY}),
    manifest("ConfigMap", "settings", data={"key": CANARY}),
    manifest("Secrets", "misspelt", stringData={"key": CANARY}),
    manifest("StorageClass", "s", "storage.k8s.io/v1", provisioner="p", parameters={"k": CANARY}),
    with_spec("misplaced", env=[{"name": "PASSWORD", "value": CANARY}], args=CANARY),
]
FLAWED = [
    *map(
        json.dumps,
        [
            secretive(pod("Bad Name")),
            secretive(pod("bad-quantity", "lots")),
            secretive(deployment("old", 1)) | {"apiVersion": "extensions/v1beta1"},
            with_spec("as-text", containers=[f"app --password={CANARY}"]),
            with_spec("as-mapping", containers={"env": CANARY}),
            manifest("Pod", "spec-as-text", spec=f"env: {CANARY}"),
            pod("a") | {"metadata": {"name": "a", "annotations": f"{APPLIED}: {CANARY}"}},
            {"type": "ERROR", "object": secretive(pod("a"))},
            f"password: {CANARY}",
        ],
    ),
    json.dumps(SOUND)[:-30],
    f'{{"kind": "Secret", "data": {{"key": {CANARY}',
    *(f"kind: Secret\nkey: {each}" for each in (f"*{CANARY}", f"@{CANARY}", f'"\\q{CANARY}"')),
    f"kind: Secret\nkey: a: {CANARY}",
]


async def test_what_is_not_scheduled_by_reaches_no_log_line_or_reply(tenon, cluster):
    def post(route, body):
        return tenon.request("POST", f"/v1/clusters/{cluster}/{route}", body)

    large = json.dumps([*SOUND, *map(json.loads, FLAWED[:7])]) + " " * 2**20
    replies = [post("apply", [pool(), *SOUND]), post("apply", large)]
    replies += [post("apply", each) for each in FLAWED]
    replies += [post("plan?showPods=true", each) for each in (yaml.dump_all(SOUND), *FLAWED)]
    assert [status for status, _ in replies[:2]] == [200, 422]
    assert all(status in (400, 422) for status, _ in replies[2 : 2 + len(FLAWED)])
    async with Listener(tenon.nats_url, cluster) as bus:
        await bus.publish(*map(str.encode, FLAWED), deleted(SOUND[0]), secretive(pod("last")))
        await bus.until(lambda: "Bound" in bus.statuses("last"))
    tenon.bound(4, cluster)
    replies.append(answers(tenon, cluster))
    replies.append(tenon.request("DELETE", f"/v1/clusters/{cluster}/objects/pods/last"))

    streams = await stored(tenon, cluster)
    assert b"default/misplaced" in streams[f"TENON_LOG_objects_{cluster}"]
    assert b"Rejected" in streams["TENON_DECISIONS"]
    assert [name for name, data in streams.items() if CANARY.encode() in data] == []
    assert [each for each in replies if CANARY in str(each)] == []
    assert files_holding(tenon, CANARY) <= {"TENON_WORKLOADS"}  # The log is among those files.
    assert tenon.log_file.name in files_holding(tenon, "default/misplaced")


@pytest.mark.parametrize("text", [json.dumps(SOUND), *FLAWED], ids=range(len(FLAWED) + 1))
def test_plan_repeats_none_of_it(text):
    done = CliRunner().invoke(main, ["plan", "-f", "-", "--show-pods", "-o", "json"], text)
    assert done.exception is None or isinstance(done.exception, SystemExit)
    assert done.output
    assert CANARY not in done.output


async def test_user_data_is_stored_for_launches_and_never_shown(tenon, cluster):
    route = f"/v1/clusters/{cluster}/objects/ec2nodeclasses"
    with tenon.open("GET", f"{route}?watch=true") as watch:
        said = [tenon.apply(node_class(USER_DATA), pool(), pod("web"), cluster=cluster)]
        tenon.bound(1, cluster)
        said += [shown := tenon.get(f"{route}/default"), answers(tenon, cluster)]
        said += [tenon.request("POST", f"/v1/clusters/{cluster}/plan", pod("more"))]
        said += [tenon.request("DELETE", f"{route}/default"), watch.readline(), watch.readline()]
    assert shown["spec"]["userData"] == "(hidden)"
    assert USER_DATA not in str(said) + tenon.log
    streams = await stored(tenon, cluster)
    assert {name for name, data in streams.items() if USER_DATA.encode() in data} == {
        f"TENON_LOG_objects_{cluster}",
        f"TENON_LOG_offerings_{cluster}",
    }


async def test_a_node_class_that_is_read_edited_and_sent_back_keeps_its_user_data(tenon, cluster):
    status, answer = tenon.request("POST", f"/v1/clusters/{cluster}/apply", node_class("(hidden)"))
    assert (status, "spec.userData" in answer["rejected"][0]["message"]) == (422, True)
    tenon.apply(node_class(USER_DATA), cluster=cluster)
    [shown] = tenon.items("objects/ec2nodeclasses", cluster)
    shown["spec"]["role"] = "edited"
    tenon.apply(shown, cluster=cluster)
    log = (await stored(tenon, cluster))[f"TENON_LOG_objects_{cluster}"].decode()
    assert f'"role":"edited","userData":"{USER_DATA}"' in log
