"""Reads EC2's status checks and scheduled events.

As in Karpenter, the check of attached volumes is ignored, since the volume may be a pod's.
"""

from collections.abc import Iterator, Sequence
from time import time

from tenon_cloud.aws.api import Api, Json, filters

TOLERATED_SECONDS = 120.0

_CHECKS = {"instance-status.status": "InstanceStatus", "system-status.status": "SystemStatus"}
_EVENT_CODES = (
    *("instance-reboot", "instance-retirement", "instance-stop"),
    *("system-maintenance", "system-reboot"),
)
_OVER = ("[Completed]", "[Canceled]")  # EC2 lists past events too, and marks their descriptions.


class StatusChecks:
    """What EC2 last said is wrong with the region's instances, whoever owns them."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._failing_since: dict[str, float] = {}
        self.impaired: set[str] = set()  # Those that have failed a check for too long.
        self.scheduled: dict[str, str] = {}  # The code of each instance's upcoming event.

    async def read(self) -> None:
        """Asks EC2 again. If that fails nothing counts as impaired, as it may have recovered."""
        impaired: set[str] = set()
        try:
            now, before = time(), self._failing_since
            self._failing_since = {
                each["InstanceId"]: since or before.get(each["InstanceId"], now)
                for name, check in _CHECKS.items()
                for each in await self._matching(name, ["impaired"])
                for since in _failures(each.get(check, {}))
            }
            due = now - TOLERATED_SECONDS
            impaired = {name for name, since in self._failing_since.items() if since <= due}
        finally:
            self.impaired = impaired
        self.scheduled = {
            each["InstanceId"]: event["Code"]
            for each in await self._matching("event.code", _EVENT_CODES)
            for event in each.get("Events", ())
            if not event.get("Description", "").startswith(_OVER)
        }

    async def _matching(self, name: str, values: Sequence[str]) -> list[Json]:
        # EC2 requires all of a call's filters to match, so each needs a call of its own.
        wanted = filters({name: values})
        return await self._api.all(
            "ec2:DescribeInstanceStatus", "InstanceStatuses", Filters=wanted, MaxResults=1000
        )


def _failures(check: Json) -> Iterator[float | None]:
    """Yields the time at which each failed part of a check began to fail, if EC2 gives it."""
    for each in check.get("Details", ()):
        if each.get("Status") == "failed":
            yield each["ImpairedSince"].timestamp() if "ImpairedSince" in each else None
