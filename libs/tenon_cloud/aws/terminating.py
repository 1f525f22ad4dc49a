"""Terminates EC2 instances in batches. One that EC2 refuses does not block the others."""

import asyncio
from collections.abc import Sequence

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Api, AwsError, chunks
from tenon_cloud.aws.instances import describe_live
from tenon_cloud.protocol import TerminationRefused

_MOST_TERMINATED = 500


class Terminator:
    """Batches terminations: callers that arrive during one call to EC2 share the next."""

    def __init__(self, api: Api, owner: tags.Owner) -> None:
        self._api = api
        self._owner = owner
        self._wanted: set[str] = set()
        self._lock = asyncio.Lock()

    async def terminate(self, ids: Sequence[str]) -> None:
        self._wanted.update(filter(None, ids))
        async with self._lock:
            if self._wanted.isdisjoint(ids):
                return
            failures: dict[str, AwsError] = {}
            for some in chunks(sorted(self._wanted), _MOST_TERMINATED):
                failures |= await self._terminate(some)
                self._wanted -= set(some) - failures.keys()
            if causes := {each: str(failures[each]) for each in ids if each in failures}:
                raise TerminationRefused(causes)

    async def _terminate(self, ids: Sequence[str]) -> dict[str, AwsError]:
        """Returns the error for each instance that EC2 refuses, halving the batch to find them."""
        try:
            await self._api.call("ec2:TerminateInstances", InstanceIds=list(ids))
        except AwsError as error:
            if not error.definite:
                raise
            # An instance that is gone may be refused as unknown, or as not having our tags.
            left = [each["InstanceId"] for each in await describe_live(self._api, self._owner, ids)]
            if len(ids) == 1:
                return dict.fromkeys(left, error)
            failures: dict[str, AwsError] = {}
            for half in chunks(left, max(1, len(ids) // 2)):
                failures |= await self._terminate(half)
            return failures
        return {}
