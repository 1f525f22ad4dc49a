"""The client for every AWS call. Calls are rate-limited and retried, and fail as `AwsError`.

A call is named by its IAM action, such as `ec2:DescribeSubnets`. A test finds those names in this
package and checks the IAM policy against them.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

import aioboto3
import aiohttp
from aiobotocore.config import AioConfig
from aiobotocore.session import get_session
from botocore import xform_name
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from botocore.parsers import ResponseParserError
from prometheus_client import Counter

from tenon_cloud.protocol import Unavailable

Json = dict[str, Any]
T = TypeVar("T")

THROTTLED = frozenset(
    {"RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled"}
    | {"TooManyRequestsException", "EC2ThrottledException"}
)
# These errors are not the request's fault: credentials rotate, clock skew is corrected, and an
# earlier call finishes.
_TRANSIENT = (
    THROTTLED
    | {"AuthFailure", "ExpiredToken", "RequestExpired"}
    | {"ConcurrentTagAccess", "IdempotentCallInProgress"}
)
_READS = ("Describe", "Get")
# EC2 gives an account, for each action, 100 reads and then 20 a second, or 50 changes and then 5 a
# second. Others in the account draw on the same allowance.
_READ_PACE, _CHANGE_PACE, _QUEUE_PACE = (50, 10.0), (40, 4.0), (100, 100.0)
_PRICING_REGIONS = {"ap": "ap-south-1", "cn": "cn-northwest-1", "eu": "eu-central-1"}
_CONFIG = AioConfig(
    retries={"mode": "standard", "total_max_attempts": 3},
    connect_timeout=5,
    read_timeout=30,  # Longer than a long poll of the queue.
    max_pool_connections=50,
    user_agent_extra="tenon",
)
# Parameters that EC2 has and the pinned botocore lacks, which botocore merges into its model.
_NEWER_PARAMETERS = str(Path(__file__).with_name("sdk_models"))
_CALLS = Counter("tenon_aws_calls", "Calls to AWS, by their error code.", ["action", "error"])


class AwsError(Unavailable):
    """A failed AWS call. `definite` means that AWS refused the request and changed nothing."""

    def __init__(self, action: str, code: str, message: str, *, definite: bool) -> None:
        # The encoded part is long, differs each time, and needs further rights to decode.
        message = message.partition(" Encoded authorization failure message")[0]
        super().__init__(f"{action}: {code}: {message[:400]}")
        self.code = code
        self.definite = definite


class NoRegion(ValueError):
    """No valid AWS region is configured."""


@cache
def _session() -> Any:
    """Returns the process's one session, which caches credentials and slow-loading models."""
    core = get_session()
    core.get_component("data_loader").search_paths.append(_NEWER_PARAMETERS)
    return aioboto3.Session(botocore_session=core)


def find_region(given: str | None) -> str:
    """Returns the region given, or else the SDK's. Raises `NoRegion` if there is neither."""
    try:
        region = given or os.environ.get("AWS_REGION") or _session().region_name
    except BotoCoreError as error:
        raise NoRegion(f"cannot read the AWS configuration: {error}") from error
    if not region:
        raise NoRegion("no AWS region is set: give --region, or set AWS_REGION")
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", region):
        raise NoRegion(f"{region!r} is not the name of a region, such as eu-west-1")
    return region


class Pace:
    """A token bucket that limits the rate of one action. Callers pass in order of arrival."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst = burst
        self._per_second = per_second
        self._tokens = float(burst)
        self._counted_at = monotonic()

    def take(self, now: float) -> float:
        """Takes a token, and says for how many seconds its caller must wait."""
        earned = max(0.0, now - self._counted_at) * self._per_second
        self._tokens, self._counted_at = min(self._burst, self._tokens + earned) - 1, now
        return max(0.0, -self._tokens / self._per_second)

    def drain(self) -> None:
        self._tokens = min(0.0, self._tokens)


class Api:
    """Calls AWS in one region. With `read_only`, it refuses any call that changes something."""

    def __init__(self, region: str, *, read_only: bool = False) -> None:
        self.region = region
        self.read_only = read_only
        self._clients: dict[str, Any] = {}
        self._opening = asyncio.Lock()
        self._open = AsyncExitStack()
        self._paces: dict[str, Pace] = {}

    async def close(self) -> None:
        await self._open.aclose()
        self._clients.clear()

    async def call(self, action: str, **request: Any) -> Json:
        service, _, operation = action.partition(":")
        is_read = operation.startswith(_READS)
        is_dry_run = service == "ec2" and request.get("DryRun") is True
        if self.read_only and not (is_read or is_dry_run):
            raise AwsError(action, "ReadOnly", "shadow mode changes nothing", definite=True)
        limits = _QUEUE_PACE if service == "sqs" else _READ_PACE if is_read else _CHANGE_PACE
        pace = self._paces.setdefault(action, Pace(*limits))
        await asyncio.sleep(pace.take(monotonic()))
        try:
            client = await self._client(service)
            answer: Json = await getattr(client, xform_name(operation))(**request)
        except (ClientError, BotoCoreError, ResponseParserError, aiohttp.ClientError, OSError) as e:
            failure = _failure(action, e)
            if failure.code in THROTTLED:
                self.slow_down(action)
            _CALLS.labels(action, failure.code).inc()
            raise failure from e
        _CALLS.labels(action, "").inc()
        return answer

    def slow_down(self, action: str) -> None:
        """Ends the burst of an action that AWS has throttled, so that calls keep a steady pace."""
        self._paces[action].drain()

    async def each(self, action: str, key: str, **request: Any) -> AsyncIterator[Any]:
        """Yields the items of every page. An empty page is not the last if it has a token."""
        while True:
            page = await self.call(action, **request)
            for item in page.get(key, ()):
                yield item
            if not page.get("NextToken"):
                return
            request["NextToken"] = page["NextToken"]

    async def all(self, action: str, key: str, **request: Any) -> list[Json]:
        return [item async for item in self.each(action, key, **request)]

    async def _client(self, service: str) -> Any:
        async with self._opening:
            if service not in self._clients:
                region = self.region
                if service == "pricing":  # Only a few regions serve it, each for all the others.
                    region = _PRICING_REGIONS.get(region.partition("-")[0], "us-east-1")
                client = _session().client(service, region_name=region, config=_CONFIG)
                self._clients[service] = await self._open.enter_async_context(client)
        return self._clients[service]


def _failure(action: str, error: Exception) -> AwsError:
    if not isinstance(error, ClientError):
        never_sent = isinstance(error, ParamValidationError)
        return AwsError(action, type(error).__name__, str(error), definite=never_sent)
    details = error.response.get("Error", {})
    code = details.get("Code", "Unknown")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    message = details.get("Message") or ""
    is_transient = code in _TRANSIENT and not is_unshared_image(code, message)
    return AwsError(action, code, message, definite=400 <= status < 500 and not is_transient)


def is_unshared_image(code: str, message: str) -> bool:
    """Whether EC2 means an image that the account may not use. Bad credentials share its code."""
    return code == "AuthFailure" and "for image" in message


def filters(wanted: Mapping[str, str | Sequence[str]]) -> list[Json]:
    """Builds EC2's `Filters`, leaving out those that have no value."""
    return [
        {"Name": name, "Values": [values] if isinstance(values, str) else list(values)}
        for name, values in wanted.items()
        if values
    ]


def without_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
