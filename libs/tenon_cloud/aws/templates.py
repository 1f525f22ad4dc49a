"""Creates and deletes EC2 launch templates."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from time import monotonic
from weakref import WeakValueDictionary

import structlog

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Api, AwsError, Json, filters

PREFIX = "tenon.sh/"
IDLE_SECONDS = 600.0
_PROPAGATION_SECONDS = 30.0  # How long EC2 may take to recognise a new template.

_log = structlog.get_logger()


def is_missing_template(code: str) -> bool:
    return code.startswith("InvalidLaunchTemplate") and "NotFound" in code


def template_name(data: Json) -> str:
    return PREFIX + sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


class Templates:
    """The cluster's launch templates. Each is named by a hash of its content, and deleted when
    idle.
    """

    def __init__(self, api: Api, owner: tags.Owner, clock: Callable[[], float] = monotonic) -> None:
        self._api = api
        self._owner = owner
        self._clock = clock
        self._created: dict[str, float] = {}  # Those known to exist, and since when.
        self._used: dict[str, float] = {}
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    async def ensure(self, data: Json, owned_by: Mapping[str, str]) -> str:
        """Returns the name of a template with this content, creating it if need be."""
        name = template_name(data)
        self.touch([name])
        if name not in self._created:
            async with self._changing(name):
                if name not in self._created:
                    await self._create(name, data, owned_by)
                    self._created[name] = self._clock()
        return name

    def touch(self, names: Iterable[str]) -> None:
        """Marks the templates as just used."""
        self._used.update(dict.fromkeys(names, self._clock()))

    def unknown_among(self, names: Iterable[str]) -> set[str]:
        """Returns those of the templates that are not known to exist."""
        return {name for name in names if name not in self._created}

    def may_be_propagating(self, names: Iterable[str]) -> bool:
        since = self._clock() - _PROPAGATION_SECONDS
        return any(self._created.get(name, since) > since for name in names)

    def forget(self, names: Iterable[str]) -> None:
        """Stops assuming that the templates exist, so that each is created again before its next
        use.
        """
        for name in names:
            self._created.pop(name, None)

    async def clean(self) -> None:
        """Deletes idle templates. An earlier leader's count as used when first seen."""
        owner = self._owner
        mine = {f"tag:{owner.owned}": "owned", f"tag:{tags.TENON_CLUSTER}": owner.cluster}
        listed = await self._api.all(
            "ec2:DescribeLaunchTemplates", "LaunchTemplates", Filters=filters(mine), MaxResults=200
        )
        names = [each["LaunchTemplateName"] for each in listed]
        self.touch([name for name in names if name.startswith(PREFIX) and name not in self._used])
        for name in list(self._used):
            async with self._changing(name):
                if self._clock() - self._used[name] >= IDLE_SECONDS:
                    self.forget([name])
                    await self._delete(name)
                    if self._clock() - self._used[name] >= IDLE_SECONDS:
                        del self._used[name]

    def _changing(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    async def _create(self, name: str, data: Json, owned_by: Mapping[str, str]) -> None:
        try:
            await self._api.call(
                "ec2:CreateLaunchTemplate",
                LaunchTemplateName=name,
                LaunchTemplateData=data,
                TagSpecifications=tags.specifications(owned_by, "launch-template"),
            )
        except AwsError as error:
            if error.code != "InvalidLaunchTemplateName.AlreadyExistsException":
                raise

    async def _delete(self, name: str) -> None:
        try:
            await self._api.call("ec2:DeleteLaunchTemplate", LaunchTemplateName=name)
        except AwsError as error:
            if not error.definite:
                raise
            if not is_missing_template(error.code):
                _log.warning("cannot delete a launch template", name=name, error=str(error))
