"""Chooses, in each zone, the subnet that has the most free addresses."""

import asyncio
from collections.abc import Sequence
from time import monotonic

from tenon_cloud.aws.api import Api, chunks, filters
from tenon_model.class_status import Subnet
from tenon_state.instances import SOLD_OUT_SECONDS

_FRESH_SECONDS = 30.0
_PLENTY = 2**32  # An IPv6-only subnet reports no IPv4 addresses, and never runs out.


class SubnetAddresses:
    """Tracks the free IP addresses of subnets, less those that recent launches will use."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._free: dict[str, int] = {}  # As EC2 last reported.
        self._reserved: dict[str, int] = {}  # For launches since that report.
        self._aside_until: dict[str, float] = {}
        self._read_at = float("-inf")
        self._reading = asyncio.Lock()

    async def refresh(self, subnets: Sequence[Subnet]) -> None:
        async with self._reading:
            if monotonic() - self._read_at > _FRESH_SECONDS:
                self._free, self._reserved, self._read_at = {}, {}, monotonic()
            for ids in chunks([each.id for each in subnets if each.id not in self._free], 200):
                wanted = filters({"subnet-id": ids})
                found = await self._api.all("ec2:DescribeSubnets", "Subnets", Filters=wanted)
                self._free |= dict.fromkeys(ids, 0) | {
                    each["SubnetId"]: (
                        _PLENTY if each.get("Ipv6Native") else each["AvailableIpAddressCount"]
                    )
                    for each in found
                }

    def best(self, subnets: Sequence[Subnet]) -> dict[str, str]:
        """Returns the emptiest subnet's ID for each zone that has an address left."""
        now = monotonic()
        open_ = [
            each
            for each in subnets
            if self._free.get(each.id, 1) > 0 and self._aside_until.get(each.id, now) <= now
        ]
        open_.sort(key=lambda each: self._free.get(each.id, 0) - self._reserved.get(each.id, 0))
        return {each.zone: each.id for each in open_}

    def reserve(self, subnet: str, addresses: int) -> None:
        """Counts a launch in advance, so that a burst spreads over a zone's subnets."""
        self._reserved[subnet] = self._reserved.get(subnet, 0) + addresses

    def put_aside(self, subnet: str) -> None:
        self._aside_until[subnet] = monotonic() + SOLD_OUT_SECONDS
