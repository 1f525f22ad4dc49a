"""Keeps each stored DaemonSet as large as its pods really are."""

from collections import defaultdict

from msgspec.structs import replace

from tenon_intake.admission.staging import StagedObjects
from tenon_manifests.daemons import DaemonPod, charged


class DaemonSizes:
    """Sizes DaemonSets by their admitted pods, and by those that wait for room on a node."""

    def __init__(self, staged: StagedObjects) -> None:
        self._staged = staged
        self.waiting: dict[str, dict[str, DaemonPod]] = defaultdict(dict)  # By DaemonSet and pod.

    def update(self, name: str) -> None:
        staged, objects = self._staged, self._staged.objects
        stored = objects.get("DaemonSet", name)
        if stored is None or stored.daemon_set is None:
            return
        admitted = (objects.pods[pod] for pod in staged.members(f"DaemonSet/{name}"))
        pods = [
            DaemonPod(each.started_at, objects.shapes[each.shape].requests) for each in admitted
        ]
        sized = charged(stored.daemon_set, [*pods, *self.waiting.get(name, {}).values()])
        if sized != stored.daemon_set:
            staged.amend(replace(stored, daemon_set=sized))
