"""A planned pod is bound only if it still fits among the pods that are really there."""

from msgspec import Raw

from tenon_launcher.kubernetes.bind_check import BindCheck
from tenon_model.pod import DaemonSet, PodShape
from tenon_model.pool import NodePool
from tenon_state.objects import Stored
from tests.support.views import commit, node_entry, place, view_of

ROOM = {"cpu": 2000, "pods": 10_000}


def shape(cpu):
    return PodShape("default", requests={"cpu": cpu}).identified()


async def test_a_stranger_and_a_daemon_that_is_due_leave_room_for_only_the_first_pod():
    view = view_of(NodePool("default"), node_entry("a", allocatable=ROOM, daemons_due=True))
    daemon = DaemonSet("default/agent", shape(400))
    commit(view.objects, Stored("DaemonSet", daemon.name, Raw(b"{}"), daemon_set=daemon))
    place(view, "default/stranger", "a", shape(300))
    for pod in ("default/first", "default/second"):
        place(view, pod, "a", shape(800), status="Planned")
    first, second = (view.plans.pods[f"default/{each}"] for each in ("first", "second"))
    vetting = BindCheck(view)
    try:
        assert list(await vetting.refusals([first, second], ())) == ["default/second"]
        assert await vetting.refusals([second], ()) == {}
        assert list(await vetting.refusals([second], ["default/first"])) == ["default/second"]
    finally:
        await vetting.close()
